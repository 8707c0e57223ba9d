// `ldmatrix` and `mma`. A matrix is spread over a warp in tiles of 8 rows: each group of four lanes
// holds one row of a tile, in one register.
#include <cmath>
#include <cstring>

#include "instructions/opcodes.h"
#include "machine/warp.h"

namespace software_cuda::matrix {
namespace {

void take_whole_warp(Decoder& d, Execute execute) {
  d.require("sync");
  d.require("aligned");
  d.in.sources.push(d.linker.constant(~Mask{0}));
  d.in.flow = Flow::Collective;
  d.in.execute = execute;
}

void require_whole_warp(const Warp& warp, const Instruction& in, Mask lanes) {
  if (lanes == ~Mask{0}) return;
  warp.fault(Status::IllegalInstruction, in, first_lane(lanes),
             {"ran a matrix instruction in part of a warp"});
}

// Each lane gives the address of one row. The mode says whether to transpose.
void load_tiles(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  u16 rows[kWarpSize][8];
  for (unsigned lane = 0; lane < 8 * in.results.size; ++lane) {
    const u64 address = warp[in.sources[0]][lane] + in.offset;
    std::memcpy(rows[lane], warp.readable(in, lane, in.space, address, 16), 16);
  }
  for (unsigned tile = 0; tile < in.results.size; ++tile) {
    const auto element = [&](unsigned row, unsigned column) -> u64 {
      return in.mode ? rows[8 * tile + column][row] : rows[8 * tile + row][column];
    };
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const unsigned row = lane / 4, column = lane % 4 * 2;
      warp[in.results[tile]][lane] = element(row, column) | element(row, column + 1) << 16;
    }
  }
}

void ldmatrix(Decoder& d) {
  d.require("m8n8");
  d.type("b16");
  d.in.mode = d.take("trans");
  d.in.space = d.space("shared");
  d.result_vector(kB32, 1 << d.require("x1 x2 x4"));
  d.in.offset = d.address(d.in.space);
  take_whole_warp(d, load_tiles);
}

struct Shape {
  std::string_view name, accumulators, factors;
  unsigned m, k;
};

constexpr unsigned kColumns = 8, kDeepest = 32;
constexpr Shape kShapes[] = {
    {"m16n8k4", "f32", "tf32", 16, 4},
    {"m16n8k8", "f16 f32", "f16 bf16 tf32", 16, 8},
    {"m16n8k16", "f16 f32 s32", "f16 bf16 s8 u8", 16, 16},
    {"m16n8k32", "s32", "s8 u8", 16, 32},
    {"m8n8k16", "s32", "s8 u8", 8, 16},
    {"m8n8k4", "f64", "f64", 8, 4},
};

unsigned per_register(Type type) { return type.bits <= 16 ? 32 / type.bits : 1; }

// The registers in each lane that a matrix of so many elements takes.
unsigned registers_for(Type type, unsigned elements) {
  return elements / kWarpSize / per_register(type);
}

double element_of(Type type, u64 bits, unsigned index) {
  bits >>= type == kTF32 ? kTF32Padding : index * type.bits;
  return type.is_float() ? to_double(type, bits) : double(i64(type.extend(bits)));
}

// Reads A, or B transposed. The tiles go down the rows first, and then along k.
const Register* gather(const Warp& warp, const Register* source, Type type, unsigned rows,
                       unsigned k, double (*into)[kDeepest]) {
  const unsigned packed = per_register(type);
  for (unsigned left = 0; left < k; left += 4 * packed) {
    for (unsigned top = 0; top < rows; top += 8, ++source) {
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        for (unsigned index = 0; index < packed; ++index) {
          into[top + lane / 4][left + lane % 4 * packed + index] =
              element_of(type, warp[*source][lane], index);
        }
      }
    }
  }
  return source;
}

u64 accumulator_bits(const Instruction& in, double sum) {
  if (in.type.is_float()) return from_double(in.type, sum);
  return u32(i64(in.sat ? std::fmin(std::fmax(sum, INT32_MIN), INT32_MAX) : sum));
}

// The ISA leaves the order and rounding of the sum open. Here it is made in double, along k.
void multiply(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  const Shape& shape = kShapes[in.mode];
  double a[16][kDeepest], b[kColumns][kDeepest];
  const Register* source = gather(warp, in.sources.at, in.source_type, shape.m, shape.k, a);
  const Register* c = gather(warp, source, in.second_source_type, kColumns, shape.k, b);
  const unsigned packed = per_register(in.type);
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    u64 results[4] = {};
    for (unsigned index = 0; index < shape.m / 4; ++index) {
      const double *row = a[lane / 4 + index / 2 * 8], *column = b[lane % 4 * 2 + index % 2];
      double sum = element_of(in.type, warp[c[index / packed]][lane], index % packed);
      for (unsigned at = 0; at < shape.k; ++at) {
        sum = in.type == kF64 ? std::fma(row[at], column[at], sum) : row[at] * column[at] + sum;
      }
      results[index / packed] |= accumulator_bits(in, sum) << index % packed * in.type.bits;
    }
    for (unsigned at = 0; at < in.results.size; ++at) warp[in.results[at]][lane] = results[at];
  }
}

void mma(Decoder& d) {
  Instruction& in = d.in;
  while (!d.take(kShapes[in.mode].name)) {
    if (++in.mode == std::size(kShapes)) d.refuse();
  }
  const Shape& shape = kShapes[in.mode];
  // The first layout is that of A, and only rows of A by columns of B are defined for these shapes.
  if (d.require("row col") != 0 || d.require("row col") != 1) d.refuse();
  in.type = d.type(shape.accumulators);
  in.source_type = d.type(shape.factors);
  in.second_source_type = d.type(shape.factors);
  const bool is_float = in.type.is_float();
  if (d.type(shape.accumulators) != in.type || in.source_type.is_float() != is_float ||
      in.source_type.bits != in.second_source_type.bits) {
    d.refuse();
  }
  in.sat = !is_float && d.take("satfinite");
  const Type word = in.type == kF64 ? kB64 : kB32;
  d.result_vector(word, registers_for(in.type, shape.m * kColumns));
  d.source_vector(word, registers_for(in.source_type, shape.m * shape.k));
  d.source_vector(word, registers_for(in.source_type, shape.k * kColumns));
  d.source_vector(in.type == kF16 ? word : in.type, in.results.size);
  take_whole_warp(d, multiply);
}

constexpr Opcode kOpcodes[] = {{"ldmatrix", ldmatrix}, {"mma", mma}};

}  // namespace
}  // namespace software_cuda::matrix

const software_cuda::Family software_cuda::kMatrix = matrix::kOpcodes;
