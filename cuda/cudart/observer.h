// Who is told what happens in the runtime, when that is not the process itself.

#ifndef STRIDEWISE_CUDA_CUDART_OBSERVER_H_
#define STRIDEWISE_CUDA_CUDART_OBSERVER_H_

#include <string>

#include "stridewise/cuda/counts.h"
#include "stridewise/cuda/cudart/settings.h"
#include "stridewise/cuda/interpreter/finding.h"

namespace stridewise::cuda::cudart {

// Its functions are called one at a time.
class Observer {
 public:
  // At the runtime's first use.
  virtual Settings Start() = 0;

  virtual void KernelQueued() = 0;
  // `ran` is false for one that was dropped because of an earlier fault.
  virtual void KernelDequeued(bool ran) = 0;

  virtual void Found(const interpreter::Finding& finding) = 0;
  virtual void Counted(const std::string& kernel, const Counts& counts) = 0;

 protected:
  ~Observer() = default;
};

// From now on the process neither prints its findings nor fails because of them. Call this before
// the runtime's first use, with an observer that is never destroyed.
void SetObserver(Observer* observer);

}  // namespace stridewise::cuda::cudart

#endif  // STRIDEWISE_CUDA_CUDART_OBSERVER_H_
