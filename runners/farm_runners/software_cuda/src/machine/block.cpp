#include "machine/block.h"

#include <cstring>

namespace software_cuda {

Block::Block(const Launch& launch)
    : launch(launch), is_sanitized(launch.memory.is_sanitized), races(launch) {
  const u64 threads = launch.block.volume();
  for (const Variable& variable : launch.kernel.variables) {
    const u64 size = variable.dynamic ? launch.dynamic_shared_bytes : variable.size;
    u8* data = variable.constant;
    Shadow* shadow = nullptr;
    if (variables.size() < launch.kernel.parameters) {
      data = static_cast<u8*>(launch.arguments[variables.size()]);
    } else if (!data && size) {
      Storage& storage = storage_.emplace_back();
      storage.bytes.resize(variable.per_thread ? size * threads : size);
      data = storage.bytes.data();
      if (is_sanitized) shadow = &storage.shadow;
    }
    const u64 stride = variable.per_thread ? size : 0;
    variables.push_back({data, size, stride, variable.space, Owner::Module, variable.name, shadow});
  }
  warps_.reserve((threads + kWarpSize - 1) / kWarpSize);
  for (u32 first = 0; first < threads; first += kWarpSize) warps_.emplace_back(*this, first);
}

void Block::run(Dim3 position) {
  ctaid = position;
  for (Storage& storage : storage_) {
    std::memset(storage.bytes.data(), u8(kPoison), storage.bytes.size());
    if (is_sanitized) storage.shadow.unwritten.assign(storage.bytes.size(), 0xFF);
  }
  races.start_block();
  for (Barrier& barrier : barriers_) barrier = {};
  for (bool starting = true, live = true; live; starting = false) {
    bool moved = live = false;
    for (Warp& warp : warps_) {
      if (starting) warp.start();
      moved |= warp.take_turn();
      live |= warp.live() != 0;
    }
    if (live && !settle_barriers() && !moved) report_deadlock();
  }
}

// A barrier counts whole warps, and does not wait for threads that have exited.
bool Block::settle_barriers() {
  bool moved = false;
  u32 live_threads = 0;
  for (unsigned index = 0; index < warps_.size(); ++index) {
    if (warps_[index].live()) live_threads += kWarpSize;
    if (!(waiting_ & bit(index)) && warps_[index].is_at_one_barrier()) {
      arrive(index);
      moved = true;
    }
  }
  for (Barrier& barrier : barriers_) {
    if (barrier.waiting && barrier.arrived >= live_threads && !barrier.expected) {
      release(barrier);
      moved = true;
    }
  }
  return moved;
}

// A barrier instruction's sources are its number, its count of threads, and its vote.
void Block::arrive(unsigned index) {
  Warp& warp = warps_[index];
  const unsigned leader = first_lane(warp.live());
  const Instruction& in = warp.instruction_at(leader);
  const u32 number = u32(warp[in.sources[0]][leader]), count = u32(warp[in.sources[1]][leader]);
  if (number >= std::size(barriers_) || count % kWarpSize) {
    warp.fault(Status::IllegalInstruction, "bad barrier", in, leader,
               {"asked barrier ", number, " to wait for ", count, " threads"});
  }
  Barrier& barrier = barriers_[number];
  if (!barrier.first) {
    barrier.first = &in;
    barrier.first_thread = warp.first_thread + leader;
    barrier.expected = count;
  }
  if (is_sanitized) check_use(barrier, warp, count);
  races.ordering.arrive(index, barrier.knowledge);
  barrier.counted |= bit(index);
  barrier.arrived += kWarpSize;
  for (unsigned lane : Lanes{warp.live()}) {
    const bool vote = warp[warp.instruction_at(lane).sources[2]][lane] & 1;
    ++(vote ? barrier.votes_for : barrier.votes_against);
  }
  if (BarrierMode(in.mode) == BarrierMode::Arrive) {
    warp.leave_barrier();
  } else {
    barrier.waiting |= bit(index);
    waiting_ |= bit(index);
  }
  if (barrier.arrived == barrier.expected) release(barrier);
}

// Reports the uses of a barrier that the ISA leaves undefined, though this schedule gets past them.
void Block::check_use(const Barrier& barrier, const Warp& warp, u32 count) const {
  const auto reduces = [](const Instruction& in) {
    return BarrierMode(in.mode) >= BarrierMode::Popc;
  };
  const Instruction &first = *barrier.first, &leader = warp.instruction_at(first_lane(warp.live()));
  for (unsigned lane : Lanes{warp.live()}) {
    const Instruction& in = warp.instruction_at(lane);
    const auto refuse = [&](const char* kind, const Instruction& other, u32 thread) {
      fail_in(
          launch.kernel.name, Status::Finding, kind,
          {"has a ", kind, "\n", warp.whereabouts(in, lane), "\nthread ",
           launch.block.unravel(thread).position(), " came to it\n", quote(other.ptx, other.line)});
    };
    const auto is_apart_from = [&](const Instruction& other) {
      return (in.is_aligned || other.is_aligned) && in.ptx.data() != other.ptx.data();
    };
    if (is_apart_from(leader)) {
      refuse("barrier in a divergent warp", leader, warp.first_thread + first_lane(warp.live()));
    }
    if (!count && is_apart_from(first))
      refuse("barrier in a divergent block", first, barrier.first_thread);
    if (u32(warp[in.sources[1]][lane]) != barrier.expected) {
      refuse("barrier with counts that differ", first, barrier.first_thread);
    }
    if (reduces(in) != reduces(first)) {
      refuse("barrier that only some threads reduce at", first, barrier.first_thread);
    }
    if (barrier.counted & bit(warp.first_thread / kWarpSize)) {
      refuse("barrier that one warp arrives at twice", first, barrier.first_thread);
    }
  }
}

void Block::release(Barrier& barrier) {
  if (!barrier.expected) races.ordering.synchronize_block();
  for (unsigned index : Lanes{barrier.waiting}) {
    Warp& warp = warps_[index];
    races.ordering.depart(index, barrier.knowledge);
    for (unsigned lane : Lanes{warp.live()}) {
      const Instruction& in = warp.instruction_at(lane);
      warp.taints.clear(in.results, bit(lane));
      u64& result = warp[in.results[0]][lane];
      if (BarrierMode(in.mode) == BarrierMode::Popc) result = barrier.votes_for;
      if (BarrierMode(in.mode) == BarrierMode::And) result = barrier.votes_against == 0;
      if (BarrierMode(in.mode) == BarrierMode::Or) result = barrier.votes_for != 0;
    }
    warp.leave_barrier();
  }
  waiting_ &= ~barrier.waiting;
  barrier = {};
}

// A card would hang, and report a time-out if it has a watchdog.
void Block::report_deadlock() const {
  for (const Warp& warp : warps_) warp.refuse_split_collective();
  const Warp* stuck = warps_.data();
  while (!stuck->live()) ++stuck;
  const unsigned lane = first_lane(stuck->live());
  stuck->fault(Status::LaunchTimeout, "deadlock", stuck->instruction_at(lane), lane,
               {"is in a deadlock: its threads wait for others that never come"});
}

}  // namespace software_cuda
