// `wmma`. The ISA does not say which lane holds which element. Here the lanes hold a matrix in the
// order of its rows, and hold it again from the start if its fragment has room to spare.
#include "instructions/fragments.h"
#include "instructions/words.h"

namespace software_cuda::warp_matrix {
namespace {

using namespace matrix;

struct Size {
  unsigned rows, columns;

  unsigned elements() const { return rows * columns; }
};

enum Operand : unsigned { A, B, C };

struct Tiling {
  std::string_view name, factors, accumulators;
  unsigned m, n, k;

  Size of(unsigned operand) const { return {operand == B ? k : m, operand == A ? k : n}; }
};

constexpr Tiling kTilings[] = {
    {"m16n16k16", "f16 bf16 s8 u8", "f16 f32 s32", 16, 16, 16},
    {"m8n32k16", "f16 bf16 s8 u8", "f16 f32 s32", 8, 32, 16},
    {"m32n8k16", "f16 bf16 s8 u8", "f16 f32 s32", 32, 8, 16},
    {"m16n16k8", "tf32", "f32", 16, 16, 8},
    {"m8n8k4", "f64", "f64", 8, 8, 4},
};

// An instruction's mode holds these.
struct Form {
  u8 tiling, operand, is_by_columns, unused = 0;

  static Form of(const Instruction& in) { return std::bit_cast<Form>(in.mode); }
  Size size() const { return kTilings[tiling].of(operand); }
};

constexpr unsigned kMostPerLane = 16;

unsigned fragment_registers(Type type, const Tiling& tiling, unsigned operand) {
  if (type == kF16 && operand != C) return 8;
  return registers_for(type, tiling.of(operand).elements());
}

unsigned elements_per_lane(Type type, const Tiling& tiling, unsigned operand) {
  return fragment_registers(type, tiling, operand) * per_register(type);
}

// The first two sources are the matrix's address and its stride, which is in elements.
u64 address_of(const Warp& warp, const Instruction& in, unsigned lane, unsigned element) {
  const Form form = Form::of(in);
  const unsigned row = element / form.size().columns, column = element % form.size().columns;
  const u64 stride = u32(warp[in.sources[1]][lane]);
  const u64 index = form.is_by_columns ? column * stride + row : row * stride + column;
  return warp[in.sources[0]][lane] + in.offset + index * stored_bits(in.type) / 8;
}

void load(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  warp.require_written(in, in.sources[1], lanes, "an address");
  const Form form = Form::of(in);
  const unsigned count = in.results.size * per_register(in.type), bytes = stored_bits(in.type) / 8;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    Element elements[kMostPerLane];
    for (unsigned index = 0; index < count; ++index) {
      const u64 address =
          address_of(warp, in, lane, (lane * count + index) % form.size().elements());
      const Word word(warp, in, lane, warp.read(in, lane, in.space, address, bytes), 0, bytes);
      elements[index] = {word.value, word.taint};
    }
    set_results(warp, in, in.type, lane, elements);
  }
  warp.synchronize(lanes);
}

void store(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  warp.require_written(in, in.sources[1], lanes, "an address");
  const unsigned count = Form::of(in).size().elements() / kWarpSize;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (unsigned index = 0; index < count; ++index) {
      const Element element = element_in(warp, &in.sources.at[2], in.type, lane, index);
      Outgoing stored;
      stored.append(in.type.bytes(), element.bits, element.taint);
      stored.write(warp, in, lane, in.space, address_of(warp, in, lane, lane * count + index));
    }
  }
  warp.synchronize(lanes);
}

// The type of C is the second source type, since A and B have the same.
void multiply(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  const Tiling& tiling = kTilings[Form::of(in).tiling];
  const Type factor = in.source_type, c_type = in.second_source_type;
  const Register* source = &in.sources.at[0];
  Line lines[2][32];
  for (unsigned operand : {A, B}) {
    const Size size = tiling.of(operand);
    const unsigned count = elements_per_lane(factor, tiling, operand);
    for (unsigned at = 0; at < size.elements(); ++at) {
      const unsigned row = at / size.columns, column = at % size.columns;
      put_element(lines[operand][operand == A ? row : column], operand == A ? column : row, factor,
                  element_in(warp, source, factor, at / count, at % count));
    }
    source += fragment_registers(factor, tiling, operand);
  }
  const unsigned count = tiling.of(C).elements() / kWarpSize;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    Element sums[kMostPerLane];
    for (unsigned index = 0; index < count; ++index) {
      const unsigned at = lane * count + index;
      sums[index] = multiply_line(in, lines[A][at / tiling.n], lines[B][at % tiling.n], tiling.k,
                                  c_type, element_in(warp, source, c_type, lane, index));
    }
    set_results(warp, in, in.type, lane, sums);
  }
}

Type register_type(Type type) { return type == kF32 || type == kF64 ? type : kB32; }

void decode_transfer(Decoder& d, Form form) {
  Instruction& in = d.in;
  const Tiling& tiling = kTilings[form.tiling];
  in.stores = d.require("load store");
  in.loads = !in.stores;
  form.operand = in.stores ? C + d.require("d") : d.require("a b c");
  form.is_by_columns = d.require("row col");
  in.mode = std::bit_cast<unsigned>(form);
  in.space = d.space("global shared");
  in.type = d.type(form.operand == C ? tiling.accumulators : tiling.factors);
  const unsigned registers = fragment_registers(in.type, tiling, form.operand);
  if (in.loads) d.result_vector(register_type(in.type), registers);
  in.offset = d.address(in.space);
  in.sources.push(d.linker.constant(form.is_by_columns ? form.size().rows : form.size().columns));
  if (in.stores) d.source_vector(register_type(in.type), registers);
  if (d.peek()) in.sources.at[1] = d.source_register(d.next(), kB32);
  take_whole_warp(d, in.stores ? store : load);
}

void decode_product(Decoder& d, Form form) {
  Instruction& in = d.in;
  const Tiling& tiling = kTilings[form.tiling];
  in.mode = std::bit_cast<unsigned>(form);
  for (int factor = 0; factor < 2; ++factor) d.require("row col");
  in.type = d.type(tiling.accumulators);
  // The types of A and B are written only if they are not .f16.
  const int written = d.choose("bf16 tf32 s8 u8 f64");
  in.source_type = written < 0 ? kF16 : d.type(tiling.factors);
  in.second_source_type = d.type(tiling.accumulators);
  if (in.type == kF64) d.take("rn");
  in.sat = !in.type.is_float() && d.take("satfinite");
  d.result_vector(register_type(in.type), fragment_registers(in.type, tiling, C));
  for (unsigned operand : {A, B, C}) {
    const Type type = operand == C ? in.second_source_type : in.source_type;
    d.source_vector(register_type(type), fragment_registers(type, tiling, operand));
  }
  take_whole_warp(d, multiply);
}

void wmma(Decoder& d) {
  Form form{};
  while (!d.take(kTilings[form.tiling].name)) {
    if (++form.tiling == std::size(kTilings)) d.refuse();
  }
  if (d.take("mma")) return decode_product(d, form);
  decode_transfer(d, form);
}

constexpr Opcode kOpcodes[] = {{"wmma", wmma}};

}  // namespace
}  // namespace software_cuda::warp_matrix

const software_cuda::Family software_cuda::kWarpMatrix = warp_matrix::kOpcodes;
