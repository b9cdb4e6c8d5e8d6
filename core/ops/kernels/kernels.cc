#include "stridewise/core/ops/kernels/kernels.h"

#include <cstdint>

#include "stridewise/core/ops/kernels/arithmetic.h"
#include "stridewise/core/ops/kernels/copy.h"
#include "stridewise/core/ops/kernels/reference.h"

namespace stridewise {
namespace {

void ReferenceFill(const FillArgs& args) { reference::Copy(args.copy); }

void VectorFill(const FillArgs& args, const CpuTuning& tuning, ThreadPool& pool) {
  cpu::RunCopy(args.copy, tuning, pool);
}

void ReferenceCopyMany(const CopyManyArgs& args) {
  for (int64_t i = 0; i < args.count; ++i) reference::Copy(args.copies[i]);
}

void ListOperands(CopyArgs& args, OperandList& operands) {
  operands.Add(args.dst, Reach(args.dst_dtype).Along(args.loop, CopyArgs::kDst));
  operands.Add(args.src, Reach(args.src_dtype).Along(args.loop, CopyArgs::kSrc));
}

void ListOperands(FillArgs& args, OperandList& operands) {
  operands.Add(args.copy.dst, Reach(args.copy.dst_dtype).Along(args.copy.loop, CopyArgs::kDst));
}

void ListOperands(CopyManyArgs& args, OperandList& operands) {
  for (CopyArgs& copy : operands.CopyArray(args.copies, args.count)) ListOperands(copy, operands);
}

void ListOperands(BinaryArgs& args, OperandList& operands) {
  operands.Add(args.dst, Reach(args.dst_dtype).Along(args.loop, BinaryArgs::kDst));
  operands.Add(args.a, Reach(args.a_dtype).Along(args.loop, BinaryArgs::kA));
  operands.Add(args.b, Reach(args.b_dtype).Along(args.loop, BinaryArgs::kB));
}

void ListOperands(SumArgs& args, OperandList& operands) {
  operands.Add(args.dst, Reach(args.dst_dtype).Along(args.kept, SumArgs::kDst));
  operands.Add(args.src,
               Reach(args.src_dtype).Along(args.kept, SumArgs::kSrc).Along(args.summed, 0));
}

}  // namespace

constinit const Kernel<CopyArgs> kCopyKernel = {"copy", reference::Copy, NeverFails<cpu::RunCopy>,
                                                ListOperands};
constinit const Kernel<FillArgs> kFillKernel = {"fill", ReferenceFill, NeverFails<VectorFill>,
                                                ListOperands};
constinit const Kernel<CopyManyArgs> kCopyManyKernel = {"copy_many", ReferenceCopyMany,
                                                        NeverFails<cpu::RunCopies>, ListOperands};
constinit const Kernel<PadRowsArgs> kPadRowsKernel = {"pad_rows"};
constinit const Kernel<BinaryArgs> kBinaryKernel = {"binary", reference::Binary,
                                                    NeverFails<cpu::RunBinary>, ListOperands};
constinit const Kernel<SumArgs> kSumKernel = {"sum", reference::Sum, NeverFails<cpu::RunSum>,
                                              ListOperands};

}  // namespace stridewise
