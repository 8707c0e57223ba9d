// Comparison and selection.
#include "instructions/lanewise.h"
#include "instructions/opcodes.h"

namespace software_cuda::comparison {
namespace {

constexpr std::string_view kSelectable = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64";
constexpr std::string_view kComparable =
    "b16 b32 b64 u16 u32 u64 s16 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64";

// An operator is the set of outcomes for which it holds, and the list is in the order of those
// sets. The mode has that set, and above it the way to combine the answer with the third source.
enum Outcome : unsigned { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
constexpr std::string_view kOperators = "lt eq le gt ne ge num nan ltu equ leu gtu neu geu";
enum Combination : unsigned { And = 16, Or = 32, Xor = 64 };

unsigned take_operator(Decoder& d, Type type) {
  if (type.kind == Kind::Unsigned) {
    static constexpr unsigned kUnsigned[] = {Less, Less | Equal, Greater, Greater | Equal};
    if (const int index = d.choose("lo ls hi hs"); index >= 0) return kUnsigned[index];
  }
  const unsigned outcomes = d.require(kOperators) + 1;
  if (!type.is_float() && outcomes > (Greater | Equal)) d.refuse();
  if (type.kind == Kind::Bits && outcomes != Equal && outcomes != (Less | Greater)) d.refuse();
  return outcomes;
}

bool compare(const Instruction& in, u64 a, u64 b) {
  const Type type = in.source_type;
  if (!type.is_float())
    return in.mode & (type.less(a, b) ? Less : type.less(b, a) ? Greater : Equal);
  const double x = to_double(type, in.ftz ? flush(type, a) : a);
  const double y = to_double(type, in.ftz ? flush(type, b) : b);
  return in.mode & (x < y ? Less : x > y ? Greater : x == y ? Equal : Unordered);
}

bool combine(const Instruction& in, bool answer, u64 c) {
  if (in.mode & And) return answer & c;
  if (in.mode & Or) return (answer | c) & 1;
  return in.mode & Xor ? (answer ^ c) & 1 : answer;
}

void take_comparison(Decoder& d) {
  d.in.source_type = d.type(kComparable);
  d.in.ftz = d.in.source_type.is_float() && d.in.source_type != kF64 && d.take("ftz");
  d.in.mode = take_operator(d, d.in.source_type);
  if (const int index = d.choose("and or xor"); index >= 0) d.in.mode |= And << index;
}

void comparison_sources(Decoder& d) {
  d.source(d.in.source_type);
  d.source(d.in.source_type);
  if (d.in.mode >= And) d.source(kPred);
}

// The second predicate is the opposite answer, or for a packed type the upper half's.
void set_two_predicates(Warp& warp, const Instruction& in, Mask lanes) {
  for (unsigned lane : Lanes{lanes}) {
    const u64 a = warp[in.sources[0]][lane], b = warp[in.sources[1]][lane];
    const u64 c = warp[in.sources[2]][lane];
    const bool first = compare(in, a, b);
    const bool second = in.source_type.count == 2 ? compare(in, a >> 16, b >> 16) : !first;
    warp[in.results[0]][lane] = combine(in, first, c);
    warp[in.results[1]][lane] = combine(in, second, c);
  }
}

void setp(Decoder& d) {
  take_comparison(d);
  const bool asks_if_equal = d.in.mode == Equal || d.in.mode == (Less | Greater);
  if (asks_if_equal && !d.in.source_type.is_float()) d.in.spread = Spread::Equality;
  d.result_pair(kPred, kPred);
  comparison_sources(d);
  d.in.execute = d.in.results[1] != kSink ? set_two_predicates : lanewise([](const Lane& x) {
    return combine(x.in, compare(x.in, x.a, x.b), x.c);
  });
}

void set(Decoder& d) {
  d.in.type = d.type("u16 s16 u32 s32 f16 f16x2 bf16 bf16x2 f32");
  take_comparison(d);
  const bool packed = d.in.source_type.count == 2;
  if (d.in.type.is_float() ? d.in.type.count != d.in.source_type.count
                           : packed && d.in.type.bits != 32) {
    d.refuse();
  }
  d.result(d.in.type);
  comparison_sources(d);
  d.in.execute = lanewise([](const Lane& x) {
    const u64 truth = x.in.type.is_float() ? from_double(x.in.type, 1) : ~u64{0};
    const auto answer = [&](u64 a, u64 b) {
      return combine(x.in, compare(x.in, a, b), x.c) * truth;
    };
    if (x.in.source_type.count == 1) return answer(x.a, x.b);
    return u16(answer(x.a, x.b)) | answer(x.a >> 16, x.b >> 16) << 16;
  });
}

void selp(Decoder& d) {
  d.moves_bits(3);
  d.in.type = d.type(kSelectable);
  d.operands(2);
  d.source(kPred);
  d.in.execute = lanewise([](const Lane& x) { return x.c & 1 ? x.a : x.b; });
}

void slct(Decoder& d) {
  d.moves_bits(2);
  d.in.type = d.type(kSelectable);
  d.in.source_type = d.type("s32 f32");
  d.in.ftz = d.in.source_type == kF32 && d.take("ftz");
  d.in.mode = Greater | Equal;
  d.operands(2);
  d.source(d.in.source_type);
  d.in.execute = lanewise([](const Lane& x) { return compare(x.in, x.c, 0) ? x.a : x.b; });
}

constexpr Opcode kOpcodes[] = {{"setp", setp}, {"set", set}, {"selp", selp}, {"slct", slct}};

}  // namespace
}  // namespace software_cuda::comparison

const software_cuda::Family software_cuda::kComparison = comparison::kOpcodes;
