#include "instructions/fragments.h"

#include <cmath>

namespace software_cuda::matrix {
namespace {

double value_of(Type type, u64 bits) {
  if (type == kTF32) bits >>= kTF32Padding;
  return type.is_float() ? to_double(type, bits) : double(i64(type.extend(bits)));
}

u64 accumulator_bits(const Instruction& in, double sum) {
  if (in.type.is_float()) return from_double(in.type, sum);
  return u32(i64(in.sat ? std::fmin(std::fmax(sum, INT32_MIN), INT32_MAX) : sum));
}

}  // namespace

Element element_in(const Warp& warp, const Register* first, Type type, unsigned lane,
                   unsigned index) {
  const Register source = first[index / per_register(type)];
  const unsigned shift = index % per_register(type) * type.bits;
  const u64 width = low_bits(stored_bits(type));
  const Taint taint = warp.taints.at(source, lane);
  return {warp[source][lane] >> shift & width, taint.with_bits(taint.bits >> shift & width)};
}

void put_element(Line& line, unsigned at, Type type, Element element) {
  line.at[at] = value_of(type, element.bits);
  if (element.taint.bits) line.taint.add(element.taint);
}

Element multiply_line(const Instruction& in, const Line& row, const Line& column, unsigned k,
                      Type c_type, Element c) {
  double sum = value_of(c_type, c.bits);
  for (unsigned at = 0; at < k; ++at) {
    const double a = row.at[at], b = column.at[at];
    sum = in.type == kF64 ? std::fma(a, b, sum) : a * b + sum;
  }
  c.taint.add(row.taint);
  c.taint.add(column.taint);
  return {accumulator_bits(in, sum), c.taint.in_every_bit()};
}

void set_results(Warp& warp, const Instruction& in, Type type, unsigned lane,
                 const Element* elements) {
  const u64 width = low_bits(stored_bits(type));
  for (unsigned at = 0; at < in.results.size; ++at) {
    u64 bits = 0;
    Taint taint = Taint::none();
    for (unsigned index = 0; index < per_register(type); ++index, ++elements) {
      bits |= elements->bits << index * type.bits;
      taint.add(elements->taint.with_bits((elements->taint.bits & width) << index * type.bits));
    }
    warp[in.results[at]][lane] = bits;
    warp.taints.set(in.results[at], lane, taint);
  }
}

const Register* gather_tiles(const Warp& warp, const Register* source, Type type, unsigned rows,
                             unsigned k, Line* into) {
  const unsigned packed = per_register(type);
  for (unsigned left = 0; left < k; left += 4 * packed) {
    for (unsigned top = 0; top < rows; top += 8, ++source) {
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        for (unsigned index = 0; index < packed; ++index) {
          put_element(into[top + lane / 4], left + lane % 4 * packed + index, type,
                      element_in(warp, source, type, lane, index));
        }
      }
    }
  }
  return source;
}

void take_whole_warp(Decoder& d, Execute execute) {
  d.require("sync");
  d.require("aligned");
  d.in.sources.push(d.linker.constant(~Mask{0}));
  d.in.flow = Flow::Collective;
  d.in.spread = Spread::Own;
  d.in.execute = execute;
}

void require_whole_warp(const Warp& warp, const Instruction& in, Mask lanes) {
  if (lanes == ~Mask{0}) return;
  warp.fault(Status::IllegalInstruction, "matrix instruction in part of a warp", in,
             first_lane(lanes), {"ran a matrix instruction in part of a warp"});
}

}  // namespace software_cuda::matrix
