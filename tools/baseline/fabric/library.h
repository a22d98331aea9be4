/* Loads libfabric at run time, so that one binary measures whichever release Weft is given. */
#pragma once

/* Opens the file that WEFT_LIBFABRIC names, or else the system's. Call it before any fi_ function. */
void library_load(void);
