"""What a scan collects, and reads out. Each statistic lives in one module and keeps the contract."""

from importlib import import_module

from fastcm.statistics.contract import STATISTICS

# Importing a module registers its statistics. Their metrics are shown in this order, within each family.
_MODULES = """confusion pair_metrics histogram row_means losses calibration ties exact amounts groups group_rows
worst_rows"""
for _name in _MODULES.split():
    import_module(f"{__name__}.{_name}")

__all__ = ["STATISTICS"]
