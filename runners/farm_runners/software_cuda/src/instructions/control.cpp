// Branches, calls and barriers. The scheduler carries out what is decoded here.
#include "instructions/lanewise.h"
#include "instructions/opcodes.h"

namespace software_cuda::control {
namespace {

// The system call behind a failed `assert`.
constexpr std::string_view kAssertFail = "__assertfail";

void emit_branch(Decoder& d, u32 label, Register guard, bool negated) {
  Instruction branch = d.helper();
  branch.flow = Flow::Branch;
  branch.target = label;
  branch.guard = guard;
  branch.guard_negated = negated;
  d.linker.emit(branch);
}

// Guards a run of instructions. Returns the label that is to be placed after them.
u32 skip_unless_guard_holds(Decoder& d) {
  const u32 after = d.linker.new_label();
  if (d.in.guard != kSink) emit_branch(d, after, d.in.guard, !d.in.guard_negated);
  return after;
}

void bra(Decoder& d) {
  d.take("uni");
  d.in.flow = Flow::Branch;
  d.in.target = u32(d.label(d.next()).value);
}

// An indexed branch becomes one comparison and one branch for each target.
void brx(Decoder& d) {
  d.require("idx");
  d.take("uni");
  const u32 after = skip_unless_guard_holds(d);
  Instruction test = d.helper();
  test.sources.push(d.source_register(d.next(), kB32));
  test.results.push(d.linker.new_register());
  test.execute = lanewise([](const Lane& x) { return u32(x.a) == x.in.mode; });
  for (const Operand& target : d.label(d.next()).label->operands) {
    d.linker.emit(test);
    emit_branch(d, u32(d.label(target).value), test.results[0], false);
    ++test.mode;
  }
  test.execute = [](Warp& warp, const Instruction& in, Mask lanes) {
    warp.fault(Status::IllegalInstruction, "bad branch", in, first_lane(lanes),
               {"branched past its list of targets"});
  };
  test.results = {};
  d.linker.emit(test);
  d.linker.place(after);
}

void emit_move(Decoder& d, Register to, Register from) {
  Instruction move = d.helper();
  move.spread = Spread::Bits;
  move.results.push(to);
  move.sources.push(from);
  move.execute = lanewise([](const Lane& x) { return x.a; });
  d.linker.emit(move);
}

std::span<const Operand> take_list(Decoder& d) {
  if (!d.peek() || d.peek()->form != Operand::Form::List) return {};
  return d.next().items;
}

const Function& take_callee(Decoder& d) {
  const Operand& name = d.next();
  const Function* callee = d.linker.find_function(name.name);
  if (!callee || callee->is_entry) d.refuse({"indirect calls"});
  if (callee->is_defined || name.name == kAssertFail) return *callee;
  if (is_in("vprintf malloc free", name.name) || name.name.starts_with("cuda")) {
    d.refuse({"the system call `", name.name, "`"});
  }
  fail(Status::InvalidPtx, {"the function `", name.name, "` is called and never defined"});
}

// A .param of the callee is the caller's own variable. A .reg is a copy.
Symbol bind(Decoder& d, const Declaration& formal, const Operand& actual) {
  if (formal.space == Space::Reg)
    return {&formal, nullptr, d.linker.new_register(formal.type.width())};
  const Symbol& variable = d.symbol(actual);
  if (!variable.is_variable() || variable.declaration->space != Space::Param) d.refuse_operands();
  return variable;
}

void call(Decoder& d) {
  d.take("uni");
  const std::span<const Operand> results = take_list(d);
  const Function& callee = take_callee(d);
  const std::span<const Operand> arguments = take_list(d);
  if (results.size() != callee.results.size() || arguments.size() != callee.parameters.size()) {
    d.refuse_operands();
  }
  if (!callee.is_defined) {
    d.in.execute = [](Warp& warp, const Instruction& in, Mask lanes) {
      warp.fault(Status::Assert, "failed assertion", in, first_lane(lanes),
                 {"failed an assertion"});
    };
    return;
  }
  const u32 after = skip_unless_guard_holds(d);
  std::vector<Symbol> bound;
  for (size_t at = 0; at < results.size(); ++at)
    bound.push_back(bind(d, callee.results[at], results[at]));
  for (size_t at = 0; at < arguments.size(); ++at) {
    const Declaration& formal = callee.parameters[at];
    bound.push_back(bind(d, formal, arguments[at]));
    if (formal.space != Space::Reg) continue;
    emit_move(d, Register(bound.back().value), d.source_register(arguments[at], formal.type));
  }
  d.linker.inline_call(callee, bound);
  for (size_t at = 0; at < results.size(); ++at) {
    const Declaration& formal = callee.results[at];
    if (formal.space != Space::Reg) continue;
    emit_move(d, d.result_register(results[at], formal.type), Register(bound[at].value));
  }
  d.linker.place(after);
}

void ret(Decoder& d) {
  d.take("uni");
  d.in.flow = Flow::Branch;
  d.in.target = d.linker.return_label();
}

void exit(Decoder& d) { d.in.flow = Flow::Exit; }

void trap(Decoder& d) {
  d.in.execute = [](Warp& warp, const Instruction& in, Mask lanes) {
    warp.fault(Status::LaunchFailed, "trap", in, first_lane(lanes), {"executed a trap"});
  };
}

void nanosleep(Decoder& d) {
  d.source(d.type("u32"));
  d.in.execute = [](Warp& warp, const Instruction&, Mask) { warp.yield_soon(); };
}

// Launches never overlap here, so the one before has always ended.
void griddepcontrol(Decoder& d) { d.require("launch_dependents wait"); }

void barrier(Decoder& d) {
  if (d.take("warp")) {
    d.require("sync");
    d.source(kB32);
    d.in.flow = Flow::WarpSync;
    return;
  }
  d.take("cta");
  d.in.is_aligned = d.take("aligned") || d.opcode() == "bar";
  d.in.flow = Flow::Barrier;
  const bool reduces = d.take("red");
  d.in.mode =
      reduces ? unsigned(BarrierMode::Popc) + d.require("popc and or") : d.require("sync arrive");
  if (reduces) d.result(d.type(BarrierMode(d.in.mode) == BarrierMode::Popc ? "u32" : "pred"));
  d.source(kB32);
  const bool counts = d.operands_left() > reduces || BarrierMode(d.in.mode) == BarrierMode::Arrive;
  d.in.sources.push(counts ? d.source_register(d.next(), kB32) : d.linker.constant(0));
  if (reduces) d.source(kPred);
}

constexpr Opcode kOpcodes[] = {
    {"bra", bra},
    {"brx", brx},
    {"call", call},
    {"ret", ret},
    {"exit", exit},
    {"trap", trap},
    {"nanosleep", nanosleep},
    {"bar", barrier},
    {"barrier", barrier},
    {"griddepcontrol", griddepcontrol},
};

}  // namespace
}  // namespace software_cuda::control

const software_cuda::Family software_cuda::kControl = control::kOpcodes;
