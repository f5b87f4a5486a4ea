"""Only a pickle of release 0.1 imports this."""

from fastcm.results.old_pickles import stand_in

Inquiry = stand_in()
