"""Write an outcome as the file that an output option names. Each writer loads when it is first used."""

from typing import IO

from fastcm.outputs.outcome import Outcome
from fastcm.state import file as state_file


def write_output(outcome: Outcome, output: str, name: str, file: IO[bytes]) -> None:
    if output == "save":
        state_file.write(outcome.saved(), file)
    elif output in ("table", "curve"):
        from fastcm.outputs.arrow_tables import curve_table, long_table
        from fastcm.outputs.table_file import write_table

        write_table((long_table if output == "table" else curve_table)(outcome), name, file)
    elif output == "report":
        from fastcm.outputs.report.page import page

        file.write(page(outcome).encode(errors="backslashreplace"))
    elif output == "markdown":
        from fastcm.outputs.markdown import markdown

        file.write(markdown(outcome).encode(errors="backslashreplace"))
    elif output == "junit":
        from fastcm.outputs.junit import junit

        file.write(junit(outcome))
    else:
        from fastcm.outputs.prometheus import prometheus

        file.write(prometheus(outcome))
