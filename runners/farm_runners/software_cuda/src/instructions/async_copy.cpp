// `cp.async`. Its bytes are moved at once. For the sanitizer, the copy goes on until its thread
// waits for it, so any access to its destination before then is a race.
#include "instructions/lanewise.h"
#include "instructions/opcodes.h"

namespace software_cuda::async_copy {
namespace {

// The sources are the destination's address, the source's address, and the bytes to read or a
// predicate that says to read none. The mode is the size of the copy.
void start_copy(Warp& warp, const Instruction& in, Mask lanes) {
  for (unsigned at : {0, 2}) warp.require_written(in, in.sources[at], lanes, "an address");
  for (unsigned lane : Lanes{lanes}) {
    const u64 to = warp[in.sources[0]][lane], from = warp[in.sources[1]][lane] + in.offset;
    const u64 third = warp[in.sources[2]][lane];
    const u32 wanted = in.source_type == kPred ? (third & 1 ? 0 : in.mode) : u32(third);
    if (wanted > in.mode) {
      warp.fault(Status::IllegalInstruction, "bad asynchronous copy", in, lane,
                 {"asked a copy of ", in.mode, " bytes to read ", wanted});
    }
    u8 data[16] = {}, unwritten[16] = {};
    Taint taint = Taint::none();
    if (wanted) {
      warp.require_written(in, in.sources[1], bit(lane), "an address");
      const Bytes source = warp.read(in, lane, Space::Global, from, in.mode);
      for (unsigned at = 0; at < wanted; ++at) {
        data[at] = source.data[at];
        unwritten[at] = source.unwritten_at(at);
        taint.add(warp.taint_from(in, lane, unwritten[at]));
      }
    }
    const Place place = warp.write(in, lane, Space::Shared, to, in.mode, {data, unwritten}, taint);
    AsyncCopies& thread = warp.copies[lane];
    if (place.region->shadow) thread.pending.push_back({place, in.mode, thread.committed_groups});
  }
}

void commit_group(Warp& warp, const Instruction&, Mask lanes) {
  for (unsigned lane : Lanes{lanes}) ++warp.copies[lane].committed_groups;
}

// The mode is the number of the newest groups that may stay pending.
void wait_group(Warp& warp, const Instruction& in, Mask lanes) {
  for (unsigned lane : Lanes{lanes}) warp.await_copies(lane, in.mode);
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
  d.in.spread = Spread::Own;
  d.in.is_asynchronous = true;
  d.in.execute = start_copy;
}

void cp(Decoder& d) {
  d.require("async");
  if (d.take("bulk")) {
    decode_bulk_copy(d);
  } else if (d.take("commit_group")) {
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
