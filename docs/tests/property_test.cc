// The block of docs/testing.md, under RapidCheck.

#include "stridewise/docs/testing_1.inc"
