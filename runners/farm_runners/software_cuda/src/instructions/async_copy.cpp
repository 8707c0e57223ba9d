// `cp.async`. A copy lands as late as the ISA allows, which is when its thread waits for it. Until
// then its destination holds poison, so a kernel that forgets to wait gives a wrong result.
#include <cstring>

#include "instructions/lanewise.h"
#include "instructions/opcodes.h"

namespace software_cuda::async_copy {
namespace {

// The sources are the destination's address, the source's address, and the bytes to read or a
// predicate that says to read none. The mode is the size of the copy.
void start_copy(Warp& warp, const Instruction& in, Mask lanes) {
  for (unsigned lane : Lanes{lanes}) {
    const u64 to = warp[in.sources[0]][lane], from = warp[in.sources[1]][lane] + in.offset;
    const u64 third = warp[in.sources[2]][lane];
    const u32 wanted = in.source_type == kPred ? (third & 1 ? 0 : in.mode) : u32(third);
    if (wanted > in.mode) {
      warp.fault(Status::IllegalInstruction, in, lane,
                 {"asked a copy of ", in.mode, " bytes to read ", wanted});
    }
    AsyncCopies& thread = warp.copies[lane];
    PendingCopy copy{
        warp.writable(in, lane, Space::Shared, to, in.mode), {}, in.mode, thread.committed_groups};
    if (wanted)
      std::memcpy(copy.data, warp.readable(in, lane, Space::Global, from, in.mode), wanted);
    std::memset(copy.destination, u8(kPoison), copy.size);
    thread.pending.push_back(copy);
  }
}

void commit_group(Warp& warp, const Instruction&, Mask lanes) {
  for (unsigned lane : Lanes{lanes}) ++warp.copies[lane].committed_groups;
}

// The mode is the number of the newest groups that may stay pending.
void wait_group(Warp& warp, const Instruction& in, Mask lanes) {
  for (unsigned lane : Lanes{lanes}) {
    AsyncCopies& thread = warp.copies[lane];
    auto copy = thread.pending.begin();
    for (; copy != thread.pending.end() && copy->group + in.mode < thread.committed_groups;
         ++copy) {
      std::memcpy(copy->destination, copy->data, copy->size);
    }
    thread.pending.erase(thread.pending.begin(), copy);
  }
}

void wait_all(Warp& warp, const Instruction& in, Mask lanes) {
  commit_group(warp, in, lanes);
  wait_group(warp, in, lanes);
}

// An instruction has room for one offset, so the destination's is added beforehand.
void take_destination(Decoder& d) {
  Instruction sum = d.helper();
  sum.offset = d.address(Space::Shared);
  sum.sources.push(d.in.sources[0]);
  sum.results.push(d.in.sources.at[0] = d.linker.new_register());
  sum.execute = lanewise([](const Lane& x) { return x.a + x.in.offset; });
  d.linker.emit(sum);
}

void decode_copy(Decoder& d) {
  d.require("ca cg");
  d.require("shared shared::cta");
  d.require("global");
  d.take("L2::64B L2::128B L2::256B");
  take_destination(d);
  d.in.offset = d.address(Space::Global);
  const u64 size = d.immediate();
  if (size != 4 && size != 8 && size != 16) d.refuse_operands();
  d.in.mode = unsigned(size);
  if (const Operand* third = d.peek()) {
    const Symbol* named = d.linker.find(third->name);
    const bool is_predicate = named && named->is_register() && named->declaration->type == kPred;
    d.source(d.in.source_type = is_predicate ? kPred : kB32);
  } else {
    d.in.sources.push(d.linker.constant(size));
  }
  d.in.execute = start_copy;
}

void cp(Decoder& d) {
  d.require("async");
  if (d.take("commit_group")) {
    d.in.execute = commit_group;
  } else if (d.take("wait_all")) {
    d.in.execute = wait_all;
  } else if (d.take("wait_group")) {
    d.in.mode = unsigned(d.immediate());
    d.in.execute = wait_group;
  } else {
    decode_copy(d);
  }
}

constexpr Opcode kOpcodes[] = {{"cp", cp}};

}  // namespace
}  // namespace software_cuda::async_copy

const software_cuda::Family software_cuda::kAsyncCopy = async_copy::kOpcodes;
