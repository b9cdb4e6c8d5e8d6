// Sharing tensors with other libraries through DLPack 1.x, without a copy.
//
//   SW_ASSIGN_OR_RETURN(DLManagedTensorVersioned* exported, ExportDLPack(tensor));
//   TheirKernel(&exported->dl_tensor);
//   exported->deleter(exported);
//
//   SW_ASSIGN_OR_RETURN(Tensor borrowed, ImportDLPack(TheirTensor()));
//
// Strides pass untouched in both directions, whether negative, zero or of a dimension of size 1.
//
// A GPU's memory is kDLCUDA, and the host executor's kDLExtDev. A descriptor names no stream, so
// the two sides share one, or the producer synchronizes first.

#ifndef STRIDEWISE_CORE_DLPACK_DLPACK_H_
#define STRIDEWISE_CORE_DLPACK_DLPACK_H_

#include <memory>

#include "absl/status/statusor.h"
#include "dlpack/dlpack.h"
#include "stridewise/core/memory/allocator.h"
#include "stridewise/core/memory/buffer.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise {

// Describes `tensor` and pins its storage until the caller runs the deleter: once, on any thread.
// `data` points at index (0, ..., 0), or is null if there are no elements; `byte_offset` is 0.
//
// The export has the read-only flag if `access` or the storage is read-only. Otherwise the storage
// is shared() meanwhile, and Backward notices if the consumer overwrites a saved tensor. On a
// device, a writable export counts as one write instead. FailedPrecondition if the storage is
// released.
absl::StatusOr<DLManagedTensorVersioned*> ExportDLPack(const Tensor& tensor,
                                                       Access access = Access::kReadWrite);

// The same for a consumer older than DLPack 1.0. Its descriptor has no flags, so read-only storage
// is FailedPrecondition.
absl::StatusOr<DLManagedTensor*> ExportLegacyDLPack(const Tensor& tensor);

// A tensor over the described memory, on a new storage that borrows exactly the bytes from its
// lowest element to its highest. Null strides mean row-major, and any alignment will do. The memory
// must be on the device of `allocator`, which the storage regrows from.
//
// Success takes over `managed`: its deleter, if any, runs when the storage is released or
// destroyed, or at once if there are no elements. After a failure the caller still owns it.
// InvalidArgument for another major version, device or element type, and for a malformed
// descriptor. That the memory really exists is the producer's promise.
absl::StatusOr<Tensor> ImportDLPack(DLManagedTensorVersioned* managed,
                                    std::shared_ptr<Allocator> allocator = HostAllocator());
absl::StatusOr<Tensor> ImportDLPack(DLManagedTensor* managed,
                                    std::shared_ptr<Allocator> allocator = HostAllocator());

}  // namespace stridewise

#endif  // STRIDEWISE_CORE_DLPACK_DLPACK_H_
