// A few lines that show where a tensor lies in its buffer, and what went wrong there:
//
//   y, 4 bytes a cell (o element, X wrong element, . gap, ! gap written):
//     byte 0  ooo!XXX. XXX..... ........ ........

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_REPORT_PICTURE_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_REPORT_PICTURE_H_

#include <string>

#include "stridewise/proptest/layouts/judge/symptoms.h"

namespace stridewise::layouts {

// Shows the first rows that have marks, or else the first that have elements.
std::string DrawPicture(const Footprint& footprint);

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_REPORT_PICTURE_H_
