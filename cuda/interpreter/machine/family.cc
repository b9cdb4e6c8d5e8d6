#include "stridewise/cuda/interpreter/machine/family.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>
#include <vector>

#include "stridewise/cuda/interpreter/machine/grid.h"
#include "stridewise/cuda/ptx/error.h"

namespace stridewise::cuda::interpreter {
namespace {

// Each bit for the number of a block is one fewer for the time.
constexpr uint64_t kLeastRoomForBlocks = (1 << 22) - 1;

}  // namespace

Outcome Family::Run(const Kernel& kernel, const Launch& launch) {
  RunGrid({{&kernel, launch}, {}, std::nullopt}, /*alone=*/true);
  while (!parents_.empty() && !outcome_.finding) Step();
  return std::move(outcome_);
}

void Family::Step() {
  Parent& parent = parents_.back();
  if (parent.started_tasks < parent.tasks.size()) {
    Task& task = parent.tasks[parent.started_tasks++];
    for (const size_t earlier : task.after) task.known.Add(parent.tasks[earlier].known);
    if (task.kernel != nullptr) RunGrid(task, /*alone=*/false);
  } else if (parent.started_tails < parent.tails.size()) {
    Task task = std::move(parent.tails[parent.started_tails++]);
    task.known = parent.done;
    const bool alone = parent.alone;
    // So that a grid may launch itself as its tail any number of times.
    if (alone && parent.started_tails == parent.tails.size()) parents_.pop_back();
    RunGrid(task, alone);
  } else {
    const Knowledge done = std::move(parent.done);
    parents_.pop_back();
    if (parents_.empty()) return;
    Parent& elder = parents_.back();
    elder.done.Add(done);
    if (elder.started_tails == 0) elder.tasks[elder.started_tasks - 1].known = done;
  }
}

void Family::RunGrid(const Task& task, bool alone) {
  const Kernel& kernel = *task.kernel;
  const uint64_t blocks = Product(task.launch.grid);
  inherited_ = alone ? Knowledge() : task.known;
  releases_.reads.clear();
  if (alone) {
    run_ = Grid::NextRun();
    blocks_ = 0;
    most_blocks_ = std::max(kLeastRoomForBlocks, 2 * blocks);
    members_.clear();
    arena_.Clear();
    releases_.fenced.clear();
  }
  if (blocks > most_blocks_ - blocks_) {
    throw Finding{Check::kUnsupported,
                  ptx::Text("a grid and its descendants can be checked through only ", most_blocks_,
                            " blocks")};
  }
  members_.push_back({&kernel, task.launch.grid, task.launch.block, blocks_,
                      StampFormat(most_blocks_, kernel.program->sites.size()), task.launched});
  Knowledge done = Order::WholeGrid(std::exchange(blocks_, blocks_ + blocks));
  done.Add(inherited_);
  parents_.push_back({alone, std::move(done)});  // A parent's tasks stay where they are.

  Outcome outcome = Grid(kernel, task.launch, /*threads=*/1, /*careful=*/true, {}, this).Run();
  outcome_.printed += outcome.printed;
  outcome_.counts += outcome.counts;
  if (!outcome.finding) return;
  outcome_.finding = std::move(outcome.finding);
  outcome_.finding->kernel = kernel.name;
  if (!task.launched) return;
  Event& launch = outcome_.finding->events.emplace_back(*task.launched);
  launch.action += " launched this grid";
}

const Family::Member& Family::MemberOf(uint64_t block) const {
  return *std::prev(std::ranges::upper_bound(members_, block, {}, &Member::first_block));
}

size_t Family::Enqueue(DeviceTask task, Knowledge past, Event launch) {
  launch.action = "of " + current().kernel->name;
  std::vector<Task>& tasks = task.is_tail ? parents_.back().tails : parents_.back().tasks;
  tasks.push_back({std::move(task), std::move(past), std::move(launch)});
  return tasks.size() - 1;
}

}  // namespace stridewise::cuda::interpreter
