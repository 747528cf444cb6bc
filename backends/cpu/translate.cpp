#include "backends/cpu/translate.h"

#include <algorithm>
#include <functional>
#include <map>
#include <stdexcept>
#include <vector>

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>

#include "kernel/backend.h"

namespace fusible::cpu {
namespace {

using kernel::Op;
using kernel::Var;
using kernel::Variable;
using Values = std::vector<llvm::Value*>;

/// How LLVM spells an operation on each kind of operand.
template <class Opcode>
struct Spellings {
  Opcode on_floats;
  Opcode on_signed;
  Opcode on_unsigned;

  [[nodiscard]] Opcode on(DType dtype) const {
    return is_float(dtype) ? on_floats : is_signed(dtype) ? on_signed : on_unsigned;
  }
};

using I = llvm::Instruction;
const std::map<Op, Spellings<I::BinaryOps>> binary_operators{
    {Op::add, {I::FAdd, I::Add, I::Add}},       {Op::sub, {I::FSub, I::Sub, I::Sub}},
    {Op::mul, {I::FMul, I::Mul, I::Mul}},       {Op::div, {I::FDiv, I::SDiv, I::UDiv}},
    {Op::rem, {I::FRem, I::SRem, I::URem}},     {Op::bit_and, {I::And, I::And, I::And}},
    {Op::bit_or, {I::Or, I::Or, I::Or}},        {Op::bit_xor, {I::Xor, I::Xor, I::Xor}},
    {Op::shift_left, {I::Shl, I::Shl, I::Shl}}, {Op::shift_right, {I::LShr, I::LShr, I::LShr}},
};

using C = llvm::CmpInst;
const std::map<Op, Spellings<C::Predicate>> comparisons{
    {Op::equal, {C::FCMP_OEQ, C::ICMP_EQ, C::ICMP_EQ}},
    {Op::not_equal, {C::FCMP_UNE, C::ICMP_NE, C::ICMP_NE}},
    {Op::less, {C::FCMP_OLT, C::ICMP_SLT, C::ICMP_ULT}},
    {Op::less_equal, {C::FCMP_OLE, C::ICMP_SLE, C::ICMP_ULE}},
};

const std::map<Op, llvm::Intrinsic::ID> intrinsics{
    {Op::fma, llvm::Intrinsic::fma},   {Op::abs, llvm::Intrinsic::fabs},   {Op::floor, llvm::Intrinsic::floor},
    {Op::ceil, llvm::Intrinsic::ceil}, {Op::round, llvm::Intrinsic::rint}, {Op::sqrt, llvm::Intrinsic::sqrt},
    {Op::pow, llvm::Intrinsic::pow},   {Op::exp, llvm::Intrinsic::exp},    {Op::exp2, llvm::Intrinsic::exp2},
    {Op::log, llvm::Intrinsic::log},   {Op::log2, llvm::Intrinsic::log2},  {Op::sin, llvm::Intrinsic::sin},
    {Op::cos, llvm::Intrinsic::cos},   {Op::tanh, llvm::Intrinsic::tanh},
};

class Translator {
 public:
  Translator(const kernel::Kernel& kernel, llvm::Module& module)
      : kernel_(&kernel), module_(&module), ir_(module.getContext()), locals_(kernel.variables.size()) {}

  void define(const std::string& name) {
    llvm::Function* block = define_block(name + ".block");
    llvm::Function* entry =
        start_function(name, {ir_.getPtrTy(), ir_.getInt64Ty(), ir_.getInt64Ty()}, llvm::Function::ExternalLinkage);
    Values operands;
    for (unsigned i = 0; i + 1 < block->arg_size(); ++i) {
      llvm::Value* word = ir_.CreateConstGEP1_32(ir_.getInt64Ty(), entry->getArg(0), i);
      operands.push_back(ir_.CreateLoad(block->getArg(i)->getType(), word));
    }
    loop(entry->getArg(1), entry->getArg(2), [&](llvm::Value* index) {
      operands.push_back(ir_.CreateTrunc(index, ir_.getInt32Ty()));
      ir_.CreateCall(block, operands);
    });
    ir_.CreateRetVoid();
  }

 private:
  /// It takes the parameters, the arguments and the block's index.
  llvm::Function* define_block(const std::string& name) {
    std::vector<llvm::Type*> types(kernel_->parameters.size(), ir_.getPtrTy());
    types.insert(types.end(), kernel_->arguments.size(), ir_.getInt64Ty());
    types.push_back(ir_.getInt32Ty());
    llvm::Function* block = start_function(name, types, llvm::Function::InternalLinkage);
    block->addFnAttr(llvm::Attribute::AlwaysInline);
    for (unsigned i = 0; i < kernel_->parameters.size(); ++i) {
      block->addParamAttr(i, llvm::Attribute::NoAlias);
      block->getArg(i)->setName("b" + std::to_string(kernel_->parameters[i].buffer));
    }
    for (const auto& [dtype, count] : kernel_->shared) {
      arrays_.push_back(ir_.CreateAlloca(element_type(dtype), ir_.getInt32(count)));
      arrays_.back()->setAlignment(llvm::Align(64));
    }
    emit(kernel_->body);
    ir_.CreateRetVoid();
    return block;
  }

  llvm::Function* start_function(const std::string& name, const std::vector<llvm::Type*>& parameters,
                                 llvm::Function::LinkageTypes linkage) {
    function_ =
        llvm::Function::Create(llvm::FunctionType::get(ir_.getVoidTy(), parameters, false), linkage, name, module_);
    function_->setDoesNotThrow();
    ir_.SetInsertPoint(label("start"));
    return function_;
  }

  llvm::BasicBlock* label(const char* name) { return llvm::BasicBlock::Create(ir_.getContext(), name, function_); }

  void loop(llvm::Value* first, llvm::Value* end, const std::function<void(llvm::Value*)>& body) {
    when(ir_.CreateICmpSLT(first, end), [&] {
      llvm::BasicBlock* before = ir_.GetInsertBlock();
      llvm::BasicBlock* turn = label("turn");
      ir_.CreateBr(turn);
      ir_.SetInsertPoint(turn);
      llvm::PHINode* counter = ir_.CreatePHI(first->getType(), 2);
      body(counter);
      llvm::Value* next = ir_.CreateNSWAdd(counter, llvm::ConstantInt::get(first->getType(), 1));
      counter->addIncoming(first, before);
      counter->addIncoming(next, ir_.GetInsertBlock());
      llvm::BasicBlock* done = label("done");
      ir_.CreateCondBr(ir_.CreateICmpSLT(next, end), turn, done);
      ir_.SetInsertPoint(done);
    });
  }

  void when(llvm::Value* condition, const std::function<void()>& body) {
    llvm::BasicBlock* then = label("then");
    llvm::BasicBlock* after = label("after");
    ir_.CreateCondBr(condition, then, after);
    ir_.SetInsertPoint(then);
    body();
    ir_.CreateBr(after);
    after->moveAfter(ir_.GetInsertBlock());
    ir_.SetInsertPoint(after);
  }

  // The floats that are never computed on or converted by the processor are held as bits.
  llvm::Type* element_type(DType dtype) {
    if (dtype == DType::f64) return ir_.getDoubleTy();
    if (dtype == DType::f32) return ir_.getFloatTy();
    if (dtype == DType::f16) return ir_.getHalfTy();
    return ir_.getIntNTy(dtype == DType::boolean ? 1 : bit_width(dtype));
  }

  llvm::Type* type_of(Var var) {
    const auto [dtype, lanes] = kernel_->type(var);
    return lanes == 1 ? element_type(dtype) : llvm::FixedVectorType::get(element_type(dtype), lanes);
  }

  llvm::Value* value(Var var) {
    const Variable& variable = (*kernel_)[var];
    switch (variable.kind) {
      case Variable::Kind::literal:
        return ir_.CreateBitCast(ir_.getIntN(type_of(var)->getScalarSizeInBits(), variable.bits), type_of(var));
      case Variable::Kind::argument:
        return function_->getArg(kernel_->parameters.size() + variable.bits);
      case Variable::Kind::thread:
        return ir_.getInt32(0);
      case Variable::Kind::block:
        return function_->getArg(function_->arg_size() - 1);
      case Variable::Kind::lane:
        return variable.type.lanes == 1 ? ir_.getInt32(0) : ir_.CreateStepVector(type_of(var));
      default:
        llvm::Value* local = locals_[var.index];
        return llvm::isa<llvm::AllocaInst>(local) ? ir_.CreateLoad(type_of(var), local) : local;
    }
  }

  llvm::Value* value(Var var, int lanes) {
    return kernel_->type(var).lanes == lanes ? value(var) : ir_.CreateVectorSplat(lanes, value(var));
  }

  /// A place for a value that may change.
  llvm::Value* slot(llvm::Value* initial) {
    llvm::BasicBlock& start = function_->getEntryBlock();
    llvm::Value* place = llvm::IRBuilder<>(&start, start.begin()).CreateAlloca(initial->getType());
    ir_.CreateStore(initial, place);
    return place;
  }

  /// As `llvm.minimum` and `llvm.maximum`, at a quarter of their latency, which is what a reduction waits for. The
  /// processor's instruction gives its second operand for a NaN or for two zeros, so it is asked both ways round.
  llvm::Value* extreme_of_vectors(Op op, llvm::Value* a, llvm::Value* b) {
    llvm::Type* bits = llvm::VectorType::getInteger(llvm::cast<llvm::VectorType>(a->getType()));
    const auto ask = [&](llvm::Value* x, llvm::Value* y) {
      return ir_.CreateBitCast(ir_.CreateSelect(ir_.CreateCmp(op == Op::min ? C::FCMP_OLT : C::FCMP_OGT, x, y), x, y),
                               bits);
    };
    llvm::Value* first = ask(a, b);
    llvm::Value* second = ask(b, a);
    llvm::Value* either = ir_.CreateOr(first, second);  // keeps NaN, and prefers -0
    if (op == Op::max) {
      const llvm::APInt sign = llvm::APInt::getSignMask(bits->getScalarSizeInBits());
      either = ir_.CreateXor(either, ir_.CreateAnd(ir_.CreateXor(first, second), sign));
    }
    return ir_.CreateBitCast(either, a->getType());
  }

  llvm::Value* extreme(Op op, DType dtype, llvm::Value* a, llvm::Value* b) {
    const bool has_constant = llvm::isa<llvm::Constant>(a) || llvm::isa<llvm::Constant>(b);
    if (is_float(dtype) && a->getType()->isVectorTy() && !has_constant) return extreme_of_vectors(op, a, b);
    if (is_float(dtype)) return op == Op::min ? ir_.CreateMinimum(a, b) : ir_.CreateMaximum(a, b);
    const C::Predicate less = comparisons.at(Op::less).on(dtype);
    return ir_.CreateSelect(op == Op::min ? ir_.CreateCmp(less, a, b) : ir_.CreateCmp(less, b, a), a, b);
  }

  llvm::Value* error_function(llvm::Value* x, int lanes) {
    llvm::Type* real = x->getType()->getScalarType();
    const llvm::FunctionCallee erf = module_->getOrInsertFunction(real->isFloatTy() ? "erff" : "erf", real, real);
    if (lanes == 1) return ir_.CreateCall(erf, x);
    for (int lane = 0; lane < lanes; ++lane) {
      x = ir_.CreateInsertElement(x, ir_.CreateCall(erf, ir_.CreateExtractElement(x, lane)), lane);
    }
    return x;
  }

  llvm::Value* compute(const kernel::Assign& assign) {
    const auto [to, lanes] = kernel_->type(assign.result);
    const DType from = kernel_->type(assign.operands[0]).dtype;
    llvm::Type* type = type_of(assign.result);
    Values x;
    for (const Var operand : assign.operands) x.push_back(value(operand, lanes));

    if (const auto found = binary_operators.find(assign.op); found != binary_operators.end()) {
      llvm::Value* result = ir_.CreateBinOp(found->second.on(from), x[0], x[1]);
      // LLVM 21 makes invalid code when it narrows the remainder of a constant vector to f16.
      return assign.op == Op::rem && is_float(from) ? ir_.CreateArithmeticFence(result, type) : result;
    }
    if (const auto found = comparisons.find(assign.op); found != comparisons.end()) {
      return ir_.CreateCmp(found->second.on(from), x[0], x[1]);
    }
    switch (assign.op) {
      case Op::copy:
        return slot(x[0]);
      case Op::neg:
        return is_float(from) ? ir_.CreateFNeg(x[0]) : ir_.CreateNeg(x[0]);
      case Op::min:
      case Op::max:
        return extreme(assign.op, from, x[0], x[1]);
      case Op::select:
        return ir_.CreateSelect(x[0], x[1], x[2]);
      case Op::convert:
        return ir_.CreateCast(llvm::CastInst::getCastOpcode(x[0], is_signed(from), type, is_signed(to)), x[0], type);
      case Op::bitcast:
        return ir_.CreateBitCast(x[0], type);
      case Op::erf:
        return error_function(x[0], lanes);
      default:
        return ir_.CreateIntrinsic(intrinsics.at(assign.op), {type}, x);
    }
  }

  /// Of the first lane, or a vector of each lane's own.
  llvm::Value* pointer(const kernel::Address& address) {
    if (address.is_shared) {
      return ir_.CreateGEP(arrays_[address.array]->getAllocatedType(), arrays_[address.array], value(address.offset));
    }
    llvm::Type* element = element_type(kernel_->parameters[address.array].dtype);
    return ir_.CreateGEP(element, function_->getArg(address.array), value(address.offset));
  }

  [[nodiscard]] bool is_vector(Var var) const { return var && kernel_->type(var).lanes > 1; }
  llvm::Value* mask(Var guard, int lanes) { return guard ? value(guard, lanes) : nullptr; }

  void emit(const kernel::Read& read) {
    const kernel::Address& from = read.address;
    const int lanes = kernel_->type(read.result).lanes;
    const llvm::Align alignment(from.alignment);
    llvm::Type* type = type_of(read.result);
    llvm::Value* zero = llvm::Constant::getNullValue(type);
    llvm::Value*& result = locals_[read.result.index];
    if (is_vector(from.offset)) {
      result = ir_.CreateMaskedGather(type, pointer(from), alignment, mask(from.guard, lanes), zero);
    } else if (is_vector(from.guard)) {
      result = ir_.CreateMaskedLoad(type, pointer(from), alignment, value(from.guard), zero);
    } else if (from.guard) {
      result = slot(zero);
      when(value(from.guard), [&] { ir_.CreateStore(ir_.CreateAlignedLoad(type, pointer(from), alignment), result); });
    } else {
      result = ir_.CreateAlignedLoad(type, pointer(from), alignment);
    }
  }

  void emit(const kernel::Write& write) {
    const kernel::Address& to = write.address;
    const llvm::Align alignment(to.alignment);
    llvm::Value* written = value(write.value);
    if (is_vector(to.offset)) {
      ir_.CreateMaskedScatter(written, pointer(to), alignment, mask(to.guard, kernel_->type(write.value).lanes));
    } else if (is_vector(to.guard)) {
      ir_.CreateMaskedStore(written, pointer(to), alignment, value(to.guard));
    } else if (to.guard) {
      when(value(to.guard), [&] { ir_.CreateAlignedStore(written, pointer(to), alignment); });
    } else {
      ir_.CreateAlignedStore(written, pointer(to), alignment);
    }
  }

  void emit(const kernel::Pick& pick) {
    Values sources;
    for (const Var source : pick.sources) {
      sources.push_back(is_vector(source) ? value(source) : ir_.CreateVectorSplat(1, value(source)));
    }
    llvm::Value* joined = sources.size() == 1 ? sources[0] : llvm::concatenateVectors(ir_, sources);
    llvm::Value* picked = ir_.CreateShuffleVector(joined, pick.lanes);
    locals_[pick.result.index] = is_vector(pick.result) ? picked : ir_.CreateExtractElement(picked, std::uint64_t{0});
  }

  void emit(const kernel::Assign& assign) { locals_[assign.result.index] = compute(assign); }
  void emit(const kernel::Update& update) { ir_.CreateStore(value(update.value), locals_[update.variable.index]); }
  template <class OnlyOnGpus>
  void emit(const OnlyOnGpus& /*statement*/) {
    throw std::logic_error("a block on a CPU has one thread");
  }
  void emit(const kernel::Await& /*await*/) {}
  void emit(const kernel::CheckIndex& check) {
    llvm::Value* holds = value(check.is_in_range);
    when(ir_.CreateNot(is_vector(check.is_in_range) ? ir_.CreateAndReduce(holds) : holds), [&] {
      ir_.CreateCall(module_->getOrInsertFunction(index_fault_symbol, ir_.getVoidTy()))
          ->addFnAttr(llvm::Attribute::Cold);
    });
  }
  void emit(const kernel::If& branch) {
    when(value(branch.condition), [&] { emit(branch.body); });
  }
  void emit(const kernel::Loop& repeated) {
    loop(llvm::Constant::getNullValue(type_of(repeated.count)), value(repeated.count), [&](llvm::Value* counter) {
      locals_[repeated.counter.index] = counter;
      emit(repeated.body);
    });
  }
  void emit(const kernel::Body& body) {
    for (const kernel::Statement& statement : body) {
      std::visit([this](const auto& held) { this->emit(held); }, statement.held);
    }
  }

  const kernel::Kernel* kernel_;
  llvm::Module* module_;
  llvm::IRBuilder<> ir_;
  llvm::Function* function_ = nullptr;
  std::vector<llvm::AllocaInst*> arrays_;  // the shared ones
  Values locals_;                          // each one's value, or its slot
};

}  // namespace

std::string translate(const kernel::Program& program, std::string_view name) {
  llvm::LLVMContext context;
  llvm::Module module(name, context);
  for (std::size_t index = 0; const kernel::Kernel& kernel : program.kernels) {
    Translator(kernel, module).define(kernel::entry_name(name, index++));
  }
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

}  // namespace fusible::cpu
