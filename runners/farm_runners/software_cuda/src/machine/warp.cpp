// Scheduling within a warp. Each thread has its own program counter, and those that are furthest
// behind run first. So threads that diverge come together again where their paths meet.
#include "machine/warp.h"

#include <cstring>

#include "machine/block.h"

namespace software_cuda {

Warp::Warp(Block& block, u32 first_thread)
    : block(block),
      first_thread(first_thread),
      taints(block.launch.kernel, block.is_sanitized),
      code_(block.launch.kernel.code.data()),
      registers_(block.launch.kernel.register_bits.size() * kWarpSize) {}

void Warp::start() {
  const Kernel& kernel = block.launch.kernel;
  live_ = Mask(low_bits(block.launch.block.volume() - first_thread));
  std::memset(registers_.data(), u8(kPoison), registers_.size() * sizeof(u64));
  for (const Constant& constant : kernel.constants) {
    u64* values = (*this)[constant.where];
    const u64 value = constant.value;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) values[lane] = value;
  }
  for (const SpecialRegister& special : kernel.specials) {
    for (unsigned lane : Lanes{live_}) (*this)[special.where][lane] = special.read(*this, lane);
  }
  taints.start();
  move(live_, 0);
}

Mask Warp::where(Register predicate) const {
  const u64* values = (*this)[predicate];
  Mask holds = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) holds |= Mask(values[lane] & 1) << lane;
  return holds;
}

void Warp::move(Mask lanes, u32 pc) {
  for (unsigned lane : Lanes{lanes}) pc_[lane] = pc;
}

bool Warp::take_turn() {
  bool ran = false;
  yielded_ = 0;
  while (const Mask ready = live_ & ~(at_barrier_ | at_collective_ | yielded_)) {
    u32 lowest = ~u32{0}, next_lowest = lowest;
    Mask group = 0;
    for (unsigned lane : Lanes{ready}) {
      if (pc_[lane] < lowest) {
        next_lowest = lowest;
        lowest = pc_[lane];
        group = 0;
      }
      if (pc_[lane] == lowest) {
        group |= bit(lane);
      } else if (pc_[lane] < next_lowest) {
        next_lowest = pc_[lane];
      }
    }
    run_together(lowest, group, next_lowest);
    ran = true;
  }
  return ran;
}

inline void Warp::execute(const Instruction& in, Mask lanes) {
  if (in.spread != Spread::Own) {
    if (taints.lanes_of(in.sources) & lanes) return execute_tainted(*this, in, lanes);
    taints.clear(in.results, lanes);
  } else if (in.loads || in.stores) {
    require_written(in, in.sources[0], lanes, "an address");
  }
  if (in.releases != Instruction::Releases::Nothing) {
    block.races.ordering.release(first_thread / kWarpSize, lanes,
                                 in.releases == Instruction::Releases::ToAll);
  }
  in.execute(*this, in, lanes);
  if (in.is_atomic && in.loads) block.races.ordering.acquire(first_thread / kWarpSize);
}

// A guard on an instruction that only computes is a choice between two values, as `selp` is.
void Warp::follow_tainted_guard(const Instruction& in, Mask group, Mask lanes) {
  if (in.flow != Flow::Next || in.spread == Spread::Own || !in.results.size) {
    require_written(in, in.guard, group, "a branch");
  }
  Taint guards[kWarpSize];
  const Mask tainted = taints.lanes_of(in.guard) & group;
  for (unsigned lane : Lanes{tainted}) guards[lane] = taints.at(in.guard, lane).in_every_bit();
  if (lanes) execute(in, lanes);
  for (unsigned lane : Lanes{tainted}) {
    for (unsigned at = 0; at < in.results.size; ++at)
      taints.set(in.results[at], lane, guards[lane]);
  }
}

// Runs the threads at `pc` until they part, wait, or catch up with those at `rejoin`.
void Warp::run_together(u32 pc, Mask group, u32 rejoin) {
  while (pc < rejoin) {
    const Instruction& in = code_[pc];
    Mask lanes = group;
    if (in.guard != kSink) {
      lanes &= in.guard_negated ? ~where(in.guard) : where(in.guard);
      if (taints.lanes_of(in.guard) & group) {
        follow_tainted_guard(in, group, lanes);
        ++pc;
        continue;
      }
    }
    if (!lanes || in.flow == Flow::Next) {
      if (lanes) execute(in, lanes);
      ++pc;
      continue;
    }
    const bool yields = in.flow == Flow::Branch && in.target <= pc && polling_;
    if (in.flow == Flow::Branch && lanes == group && !yields) {
      pc = in.target;
      continue;
    }
    move(group & ~lanes, pc + 1);
    move(lanes, in.flow == Flow::Branch ? in.target : pc);
    if (yields) {
      yielded_ |= lanes;
      polling_ = false;
    } else if (in.flow == Flow::Exit) {
      for (unsigned lane : Lanes{lanes}) {
        ++copies[lane].committed_groups;
        if (!copies[lane].pending.empty()) await_copies(lane, 0);
      }
      live_ &= ~lanes;
      at_collective_ = 0;  // They try again, since they need not wait for these threads now.
    } else if (in.flow == Flow::Barrier) {
      for (unsigned at = 0; at < in.sources.size; ++at) {
        require_written(in, in.sources[at], lanes, "a barrier");
      }
      at_barrier_ |= lanes;
    } else if (in.flow != Flow::Branch) {
      meet(pc, lanes);
    }
    return;
  }
  move(group, pc);
}

// Lets those threads pass a warp-wide instruction whose fellow members have all come to it.
void Warp::meet(u32 pc, Mask arriving) {
  const Instruction& in = code_[pc];
  Mask present = arriving;
  for (unsigned lane : Lanes{at_collective_}) {
    const bool both_sync = in.flow == Flow::WarpSync && instruction_at(lane).flow == in.flow;
    if (pc_[lane] == pc || both_sync) present |= bit(lane);
  }
  const auto members_of = [&](unsigned lane) {
    return Mask((*this)[instruction_at(lane).sources.back()][lane]);
  };
  require_written(in, in.sources.back(), arriving, "a member mask");
  Mask passing = 0;
  for (unsigned lane : Lanes{present}) {
    if (!(members_of(lane) & bit(lane))) {
      fault(Status::IllegalInstruction, "lane outside its member mask", in, lane,
            {"ran in a lane outside its member mask ", hexadecimal(members_of(lane))});
    }
    if (!(members_of(lane) & live_ & ~present)) passing |= bit(lane);
  }
  for (Mask left = block.is_sanitized ? passing : 0; left;) {
    const unsigned leader = first_lane(left);
    const Mask members = members_of(leader) & live_;
    for (unsigned lane : Lanes{members}) {
      if ((members_of(lane) & live_) == members) continue;
      fault(Status::Finding, "member masks that differ", instruction_at(lane), lane,
            {"gave the member mask ", hexadecimal(members_of(lane)), " in one lane, and ",
             hexadecimal(members_of(leader)), " in lane ", leader, ", which names it"});
    }
    synchronize(members);
    left &= ~members;
  }
  if (passing && in.flow == Flow::Collective) execute(in, passing);
  for (unsigned lane : Lanes{passing}) ++pc_[lane];
  at_collective_ = (at_collective_ | arriving) & ~passing;
}

void Warp::synchronize(Mask lanes) {
  if (lanes == live_) return block.races.ordering.synchronize_warp(first_thread / kWarpSize);
  block.races.ordering.synchronize_lanes(first_thread / kWarpSize, lanes);
}

void Warp::await_copies(unsigned lane, u64 newest_groups) {
  AsyncCopies& thread = copies[lane];
  auto copy = thread.pending.begin();
  for (; copy != thread.pending.end() && copy->group + newest_groups < thread.committed_groups;
       ++copy) {
    block.races.land(first_thread + lane, copy->destination, copy->size);
  }
  thread.pending.erase(thread.pending.begin(), copy);
}

bool Warp::is_at_one_barrier() const {
  if (!live_ || at_barrier_ != live_) return false;
  const auto number = [&](unsigned lane) {
    return u32((*this)[instruction_at(lane).sources[0]][lane]);
  };
  for (unsigned lane : Lanes{live_}) {
    if (number(lane) != number(first_lane(live_))) return false;
  }
  return true;
}

void Warp::leave_barrier() {
  for (unsigned lane : Lanes{at_barrier_}) ++pc_[lane];
  at_barrier_ = 0;
}

// From sm_70 on, threads may exchange values between two copies of an instruction. That would look
// like a deadlock here, and it is not one.
void Warp::refuse_split_collective() const {
  for (unsigned lane : Lanes{at_collective_}) {
    const Instruction& in = instruction_at(lane);
    for (unsigned other : Lanes{at_collective_}) {
      if (in.execute && pc_[other] != pc_[lane] && instruction_at(other).execute == in.execute) {
        lack({"warp-wide instructions that meet across branches\n", quote(in.ptx, in.line)});
      }
    }
  }
}

std::string Warp::whereabouts(const Instruction& in, unsigned lane) const {
  const Dim3 tid = block.launch.block.unravel(first_thread + lane);
  return text({quote(in.ptx, in.line), "\nin thread ", tid.position(), " of block ",
               block.ctaid.position()});
}

void Warp::fault(Status status, std::string_view kind, const Instruction& in, unsigned lane,
                 std::initializer_list<Piece> what) const {
  fail_in(block.launch.kernel.name, status, kind, {text(what), "\n", whereabouts(in, lane)});
}

void Warp::use_unwritten(const Instruction& in, unsigned lane, Taint taint, const char* use) const {
  fail_in(block.launch.kernel.name, Status::Finding, text({"unwritten value in ", use}),
          {"used an unwritten value in ", use, "\n", whereabouts(in, lane), "\n",
           origin_of(*this, taint)});
}

std::string quote(std::string_view ptx, unsigned line) {
  std::string words;
  for (char letter : ptx) {
    if (u8(letter) > ' ') {
      words += letter;
    } else if (!words.ends_with(' ')) {
      words += ' ';
    }
  }
  return text({"at line ", line, " of the PTX: ", words});
}

}  // namespace software_cuda
