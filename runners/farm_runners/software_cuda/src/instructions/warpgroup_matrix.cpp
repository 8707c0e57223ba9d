// `wgmma`. Each warp of the four computes 16 rows and needs nothing of the others, so it executes
// by itself. It is done at once, which leaves nothing for its fences and waits to do.
#include "instructions/fragments.h"
#include "instructions/words.h"
#include "machine/block.h"
#include "machine/tensor_map.h"

namespace software_cuda::warpgroup_matrix {
namespace {

using namespace matrix;

constexpr unsigned kRows = 16, kWidest = 256, kDepthBytes = 32, kChunkBytes = 16;

enum Mode : unsigned {
  NegateA = 1,
  NegateB = 2,
  TransposeA = 4,
  TransposeB = 8,
  AInRegisters = 16
};

// Where a matrix lies in shared memory. It is made of blocks of 8 lines, each `width` bytes long.
struct Descriptor {
  explicit Descriptor(u64 bits)
      : start(field(bits, 0)),
        leading(field(bits, 16)),
        stride(field(bits, 32)),
        width(bits >> 62 ? 256 >> (bits >> 62) : kChunkBytes) {}

  static u32 field(u64 bits, unsigned at) { return u32(bits >> at & low_bits(14)) << 4; }

  // The offset of 16 bytes along k in a row of A or a column of B.
  u32 along_k(unsigned line, unsigned chunk) const {
    const u32 step = width == kChunkBytes ? leading : kChunkBytes;
    return at(line / 8 * stride + line % 8 * width + chunk * step);
  }

  // The offset of 16 bytes across the rows of A or the columns of B, at one k.
  u32 across_k(unsigned k, unsigned chunk) const {
    if (width == kChunkBytes) return at(k / 8 * leading + k % 8 * width + chunk * stride);
    const u32 bytes = chunk * kChunkBytes;
    return at(k / 8 * stride + k % 8 * width + bytes / width * leading + bytes % width);
  }

  u32 at(u32 offset) const { return u32(swizzled(start + offset, width)); }

  u32 start, leading, stride, width;
};

// A descriptor has too few bits to say which variable it points into, so there must be only one.
u64 shared_variable(const Warp& warp) {
  u64 address = 0;
  for (size_t index = 0; index < warp.block.variables.size(); ++index) {
    if (warp.block.variables[index].space != Space::Shared) continue;
    if (address) lack({"`wgmma` in a kernel with several .shared variables"});
    address = kFirstVariable + (index << kVariableSlotBits);
  }
  return address;
}

// Reads `count` rows of A or columns of B, from the one at `first` on.
void gather_shared(Warp& warp, const Instruction& in, Register source, Type type, bool transposed,
                   unsigned first, unsigned count, Line* into) {
  warp.require_written(in, source, ~Mask{0}, "an address");
  if (warp[source][0] >> 49 & 7) lack({"`wgmma` on a matrix with a base offset"});
  const Descriptor matrix(warp[source][0]);
  const u64 base = shared_variable(warp);
  const unsigned bytes = stored_bits(type) / 8, per_chunk = kChunkBytes / bytes;
  const unsigned depth = kDepthBytes / bytes;
  for (unsigned chunk = 0; chunk < count * 2; ++chunk) {
    const unsigned line = transposed ? chunk / depth * per_chunk : chunk / 2;
    const unsigned k = transposed ? chunk % depth : chunk % 2 * per_chunk;
    const u32 offset = transposed ? matrix.across_k(k, (first + line) / per_chunk)
                                  : matrix.along_k(first + line, chunk % 2);
    const unsigned lane = chunk % kWarpSize;
    const Bytes read = warp.read(in, lane, Space::Shared, base + offset, kChunkBytes);
    for (unsigned index = 0; index < per_chunk; ++index) {
      const Word word(warp, in, lane, read, index * bytes, bytes);
      put_element(into[transposed ? line + index : line], transposed ? k : k + index, type,
                  {word.value, word.taint});
    }
  }
}

// The sources are A's descriptor or registers, B's descriptor, and whether to add to the results.
void multiply(Warp& warp, const Instruction& in, Mask lanes) {
  require_whole_warp(warp, in, lanes);
  const unsigned depth = 8 * kDepthBytes / stored_bits(in.source_type);
  const unsigned count = in.results.size * per_register(in.type), columns = 2 * count;
  std::vector<Line> a(kRows), b(columns);
  const Register* source = &in.sources.at[0];
  if (in.mode & AInRegisters) {
    source = gather_tiles(warp, source, in.source_type, kRows, depth, a.data());
  } else {
    const unsigned first_row = warp.first_thread / kWarpSize % 4 * kRows;
    gather_shared(warp, in, *source++, in.source_type, in.mode & TransposeA, first_row, kRows,
                  a.data());
  }
  gather_shared(warp, in, *source++, in.second_source_type, in.mode & TransposeB, 0, columns,
                b.data());
  if (bool(in.mode & NegateA) != bool(in.mode & NegateB)) {
    for (Line& row : a) {
      for (unsigned k = 0; k < depth; ++k) row.at[k] = -row.at[k];
    }
  }
  warp.require_written(in, *source, lanes, "a branch");
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    Element sums[kWidest / 2];
    for (unsigned index = 0; index < count; ++index) {
      Element before{0, Taint::none()};
      if (warp[*source][lane] & 1)
        before = element_in(warp, &in.results.at[0], in.type, lane, index);
      const Line& column = b[index / 4 * 8 + lane % 4 * 2 + index % 2];
      sums[index] =
          multiply_line(in, a[lane / 4 + index / 2 % 2 * 8], column, depth, in.type, before);
    }
    set_results(warp, in, in.type, lane, sums);
  }
  warp.synchronize(lanes);
}

void decode_product(Decoder& d) {
  constexpr std::string_view kFactors = "f16 bf16 tf32 e4m3 e5m2 s8 u8";
  Instruction& in = d.in;
  in.type = d.type("f16 f32 s32");
  in.source_type = d.type(kFactors);
  in.second_source_type = d.type(kFactors);
  const unsigned depth = 8 * kDepthBytes / stored_bits(in.source_type);
  unsigned columns = 8;
  while (!d.take(text({"m64n", columns, "k", depth}))) {
    if ((columns += 8) > kWidest) d.refuse();
  }
  in.sat = !in.type.is_float() && d.take("satfinite");
  d.result_vector(kB32, registers_for(in.type, kRows * columns));
  if (d.peek() && d.peek()->form == Operand::Form::Vector) {
    in.mode |= AInRegisters;
    d.source_vector(kB32, 4);
  } else {
    d.source(kB64);
  }
  d.source(kB64);
  d.source(kPred);
  if (in.type.is_float()) {
    for (unsigned negation : {NegateA, NegateB}) in.mode |= i64(d.immediate()) < 0 ? negation : 0;
  }
  if (in.source_type.bits == 16) {
    if (!(in.mode & AInRegisters) && d.immediate()) in.mode |= TransposeA;
    if (d.immediate()) in.mode |= TransposeB;
  }
  take_whole_warp(d, multiply);
}

void wgmma(Decoder& d) {
  if (d.take("mma_async")) return decode_product(d);
  if (d.require("wait_group commit_group fence") == 0) d.immediate();
  d.require("sync");
  d.require("aligned");
}

constexpr Opcode kOpcodes[] = {{"wgmma", wgmma}};

}  // namespace
}  // namespace software_cuda::warpgroup_matrix

const software_cuda::Family software_cuda::kWarpgroupMatrix = warpgroup_matrix::kOpcodes;
