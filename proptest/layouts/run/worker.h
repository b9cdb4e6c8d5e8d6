// Runs trials in a child process, and starts another when that one dies.
//
// A child serves many trials, because forking a process that has loaded a framework takes a hundred
// times as long as a trial.

#ifndef STRIDEWISE_PROPTEST_LAYOUTS_RUN_WORKER_H_
#define STRIDEWISE_PROPTEST_LAYOUTS_RUN_WORKER_H_

#include <string>

#include "stridewise/proptest/layouts/run/trial.h"
#include "stridewise/tools/support/child_process.h"

namespace stridewise::layouts {

// Seconds on a clock that never goes back.
double Now();

class Worker {
 public:
  // Unless `isolate`, trials run in this process, and may take for ever.
  Worker(Subject& subject, bool isolate) : subject_(subject), isolate_(isolate) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { Stop(); }

  // Runs one trial, for at most `seconds`. Unlike RunTrial, it fills in the bytes of every array.
  // The message for a crash ends with what the child printed.
  Observation Run(const Request& request, double seconds);

  // Ends the child and whatever it has started, so that the next trial gets a clean process.
  void Stop();

 private:
  bool Start();
  Observation Exchange(const Request& request, double seconds);
  void DrainOutput(std::string& printed) const;

  Subject& subject_;
  const bool isolate_;
  support::ChildProcess child_;
  int socket_ = -1;  // Carries requests and observations.
};

}  // namespace stridewise::layouts

#endif  // STRIDEWISE_PROPTEST_LAYOUTS_RUN_WORKER_H_
