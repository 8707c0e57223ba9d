// `cp.async.bulk.tensor`, and the `mbarrier` on which it reports. A copy is done at once, by the
// thread that starts it. To the sanitizer, an arrival is a release and a wait is an acquire.
#include <cstring>

#include "instructions/opcodes.h"
#include "instructions/words.h"
#include "machine/tensor_map.h"

namespace software_cuda::bulk_copy {
namespace {

// The 8 bytes of an mbarrier.
struct Phase {
  u64 parity : 1, expected : 20, pending : 20;
  i64 bytes : 23;
};

enum Operation : unsigned {
  Init,
  Inval,
  Arrive,
  ExpectTx,
  TryWait,
  TestWait,
  CompleteTx,
  ArriveExpecting
};

Phase updated(Phase phase, unsigned operation, u32 amount) {
  if (operation == Init) return {0, amount, amount, 0};
  if (operation == Arrive) phase.pending -= amount;
  if (operation == ArriveExpecting) phase.pending -= 1;
  if (operation == ExpectTx || operation == ArriveExpecting) phase.bytes += amount;
  if (operation == CompleteTx) phase.bytes -= amount;
  if (phase.pending || phase.bytes) return phase;
  return {!phase.parity, phase.expected, phase.expected, 0};
}

// The sources are the barrier's address and an amount, which for a wait is a phase's parity. An
// arrival gives that parity as its state.
void use_barrier(Warp& warp, const Instruction& in, Mask lanes) {
  warp.require_written(in, in.sources[1], lanes, "a barrier");
  for (unsigned lane : Lanes{lanes}) {
    const u64 address = warp[in.sources[0]][lane] + in.offset;
    const u32 amount = u32(warp[in.sources[1]][lane]);
    Phase phase{};
    if (in.loads) {
      const Word word(warp, in, lane, warp.read(in, lane, in.space, address, 8), 0, 8);
      if (word.taint.bits) {
        warp.fault(Status::Finding, "mbarrier that is not initialised", in, lane,
                   {"used an mbarrier that is not initialised"});
      }
      phase = std::bit_cast<Phase>(word.value);
    }
    warp[in.results[0]][lane] = in.stores ? phase.parity : phase.parity != (amount & 1);
    if (!in.stores) continue;
    Outgoing stored;
    stored.append(8, std::bit_cast<u64>(updated(phase, in.mode, amount)),
                  warp.taint_from(in, lane, in.mode == Inval ? ~u64{0} : 0));
    stored.write(warp, in, lane, in.space, address);
  }
  warp.taints.clear(in.results, lanes);
  if (!in.stores) warp.yield_soon();
}

void define_barrier_use(Instruction& in, unsigned operation) {
  in.mode = operation;
  in.spread = Spread::Own;
  in.loads = in.is_atomic = operation != Init && operation != Inval;
  in.stores = operation != TryWait && operation != TestWait;
  if (in.loads && in.stores) in.releases = Instruction::Releases::ToBlock;
  in.execute = use_barrier;
}

void mbarrier(Decoder& d) {
  const bool arrives = d.take("arrive");
  const unsigned operation = arrives ? (d.take("expect_tx") ? ArriveExpecting : Arrive)
                                     : d.require("init inval arrive expect_tx try_wait test_wait");
  d.take("release acquire");
  d.take("cta");
  d.in.space = d.space("shared");
  d.type("b64");
  define_barrier_use(d.in, operation);
  if (arrives) d.result(kB64);
  if (!d.in.stores) d.result(kPred);
  d.in.offset = d.address(d.in.space);
  if (!d.in.stores && !d.take("parity")) return d.source(kB64);
  const bool has_amount = d.peek() || (operation != Arrive && operation != Inval);
  d.in.sources.push(has_amount ? d.source_register(d.next(), kB32) : d.linker.constant(1));
}

TensorMap read_map(Warp& warp, const Instruction& in, unsigned lane, u64 address) {
  u8 bytes[128];
  for (unsigned at = 0; at < sizeof bytes; at += kWidestAccess) {
    std::memcpy(bytes + at, warp.read(in, lane, Space::Generic, address + at, kWidestAccess).data,
                kWidestAccess);
  }
  TensorMap map;
  std::memcpy(&map, bytes, sizeof map);
  return map;
}

// The sources are the box's address in shared memory, the map's address, and the box's corner. The
// mode says whether to copy out of shared memory. The result is the size of the box.
void copy_box(Warp& warp, const Instruction& in, Mask lanes) {
  for (unsigned at = 0; at < in.sources.size; ++at) {
    warp.require_written(in, in.sources[at], lanes, "an address");
  }
  const unsigned rank = in.sources.size - 2;
  for (unsigned lane : Lanes{lanes}) {
    const TensorMap map = read_map(warp, in, lane, warp[in.sources[1]][lane]);
    const unsigned size = unsigned(map.strides[0]);
    u64 count = 1;
    for (unsigned axis = 0; axis < rank; ++axis) count *= map.box[axis];
    for (u64 index = 0; index < count; ++index) {
      u64 global = map.address, rest = index;
      bool is_inside = true;
      for (unsigned axis = 0; axis < rank; rest /= map.box[axis++]) {
        const u64 position = kS32.extend(warp[in.sources[2 + axis]][lane]) + rest % map.box[axis];
        is_inside &= position < map.sizes[axis];
        global += position * map.strides[axis];
      }
      const u64 shared =
          swizzled(warp[in.sources[0]][lane] + in.offset + index * size, map.swizzle_bytes);
      Outgoing stored;
      if (is_inside) {
        const Bytes read = in.mode ? warp.read(in, lane, Space::Shared, shared, size)
                                   : warp.read(in, lane, Space::Global, global, size);
        const Word word(warp, in, lane, read, 0, size);
        stored.append(size, word.value, word.taint);
      } else {
        stored.append(size, 0, Taint::none());
      }
      if (!in.mode) stored.write(warp, in, lane, Space::Shared, shared);
      if (in.mode && is_inside) stored.write(warp, in, lane, Space::Global, global);
    }
    warp[in.results[0]][lane] = count * size;
  }
  warp.taints.clear(in.results, lanes);
}

// `[map, {x, y, ...}]`
Registers take_corner(Decoder& d, unsigned rank) {
  const Operand& brackets = d.next();
  if (brackets.form != Operand::Form::Address || brackets.items.size() != 2 ||
      brackets.items[1].items.size() != rank) {
    d.refuse_operands();
  }
  Registers registers;
  registers.push(d.source_register(brackets.items[0], kB64));
  for (const Operand& position : brackets.items[1].items) {
    registers.push(d.source_register(position, kB32));
  }
  return registers;
}

void decode_tensor_copy(Decoder& d) {
  Instruction& in = d.in;
  const unsigned rank = d.require("1d 2d 3d 4d 5d") + 1;
  const bool is_outward = d.require("mbarrier::complete_tx::bytes bulk_group");
  d.require("shared::cta");
  d.require("global");
  d.take("tile");
  Registers corner;
  if (is_outward) corner = take_corner(d, rank);
  in.offset = d.address(Space::Shared);
  if (!is_outward) corner = take_corner(d, rank);
  for (unsigned at = 0; at < corner.size; ++at) in.sources.push(corner[at]);
  in.results.push(d.linker.new_register());
  in.mode = is_outward;
  in.spread = Spread::Own;
  in.execute = copy_box;
  if (is_outward) return;

  // A second instruction tells the barrier how many bytes have come.
  d.linker.emit(in);
  const Register bytes = in.results[0];
  in.sources = in.results = {};
  in.space = Space::Shared;
  in.offset = d.address(Space::Shared);
  in.sources.push(bytes);
  define_barrier_use(in, CompleteTx);
}

constexpr Opcode kOpcodes[] = {{"mbarrier", mbarrier}};

}  // namespace
}  // namespace software_cuda::bulk_copy

void software_cuda::decode_bulk_copy(Decoder& d) {
  if (d.take("tensor")) return bulk_copy::decode_tensor_copy(d);
  if (d.require("wait_group commit_group") == 0) {
    d.take("read");
    d.immediate();
  }
}

const software_cuda::Family software_cuda::kBulkCopy = bulk_copy::kOpcodes;
