// The reference kernels of the MX formats, which define the results.

#ifndef STRIDEWISE_CORE_MX_KERNELS_REFERENCE_H_
#define STRIDEWISE_CORE_MX_KERNELS_REFERENCE_H_

#include "stridewise/core/mx/kernels/args.h"

namespace stridewise::reference {

void QuantizeMx(const QuantizeMxArgs& args);
void DequantizeMx(const DequantizeMxArgs& args);
void QuantizeMxMatrices(const QuantizeMxMatricesArgs& args);
void RequantizeMxMatrices(const RequantizeMxMatricesArgs& args);
void DequantizeMxMatrices(const DequantizeMxMatricesArgs& args);
void LargestMagnitudes(const LargestMagnitudesArgs& args);

}  // namespace stridewise::reference

#endif  // STRIDEWISE_CORE_MX_KERNELS_REFERENCE_H_
