#include "kernel/ir/emitter.h"

#include <cmath>
#include <iterator>

#include "graph/primitives.h"
#include "graph/scalar.h"

namespace fusible::kernel {
namespace {

// What starts the key of a statement that is no `Assign`.
constexpr std::int64_t pick_key = -1;
constexpr std::int64_t read_key = -2;

bool is_comparison(Op op) { return op >= Op::equal && op <= Op::less_equal; }

// The primitive that means the same on integers.
std::optional<Primitive> as_primitive(Op op) {
  static const std::map<Op, Primitive> same{
      {Op::add, Primitive::add},
      {Op::sub, Primitive::sub},
      {Op::mul, Primitive::mul},
      {Op::div, Primitive::div},
      {Op::rem, Primitive::rem},
      {Op::min, Primitive::min},
      {Op::max, Primitive::max},
      {Op::equal, Primitive::equal},
      {Op::less, Primitive::less},
      {Op::not_equal, Primitive::not_equal},
      {Op::bit_and, Primitive::logical_and},
      {Op::bit_or, Primitive::logical_or},
      {Op::bit_xor, Primitive::logical_xor},
  };
  const auto found = same.find(op);
  return found == same.end() ? std::nullopt : std::optional(found->second);
}

// Whether `x op operand` is x.
bool is_neutral(Op op, Code operand) {
  if (const auto real = operand.real()) {
    return (op == Op::mul && *real == 1) || (op == Op::max && *real == -INFINITY) ||
           (op == Op::min && *real == INFINITY);
  }
  if (op == Op::mul || op == Op::div) return operand.integer() == 1;
  if (op == Op::bit_and) return operand.dtype() == DType::boolean && operand.integer() == 1;
  return (op == Op::add || op == Op::sub || op == Op::bit_or || op == Op::bit_xor) && operand.integer() == 0;
}

}  // namespace

Type Code::type() const { return (*emitter)[var].type; }

std::optional<std::int64_t> Code::integer() const {
  if (!var || (*emitter)[var].kind != Variable::Kind::literal || is_float(dtype())) return std::nullopt;
  return wrap_to(static_cast<std::int64_t>((*emitter)[var].bits), dtype());
}

std::optional<double> Code::real() const {
  if ((*emitter)[var].kind != Variable::Kind::literal || !is_float(dtype())) return std::nullopt;
  return decode_float((*emitter)[var].bits, dtype());
}

Code Code::like(double value) const {
  return is_float(dtype()) ? emitter->real(dtype(), value) : emitter->integer(dtype(), truncate_to(value, dtype()));
}

Code Code::to(DType to) const { return to == dtype() ? *this : emitter->apply(Op::convert, to, {*this}); }

Code Code::bits_as(DType to) const { return to == dtype() ? *this : emitter->apply(Op::bitcast, to, {*this}); }

Code Code::spread(int count) const { return lanes() == count ? *this : slice(0, count, 0); }

Code Code::slice(int first, int count, int step) const {
  std::vector<int> picked;
  picked.reserve(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) picked.push_back(first + i * step);
  return emitter->pick({*this}, std::move(picked));
}

Code apply(Op op, std::initializer_list<Code> operands) {
  const Code sample = operands.begin()[op == Op::select ? 1 : 0];
  return sample.emitter->apply(op, is_comparison(op) ? DType::boolean : sample.dtype(), operands);
}

Code Emitter::special(const Variable& variable) {
  const Key key{static_cast<std::int64_t>(variable.kind), static_cast<std::int64_t>(variable.type.dtype),
                variable.type.lanes, static_cast<std::int64_t>(variable.bits)};
  Var& var = specials_[key];
  if (!var) {
    var = local(variable.type, 0).var;
    kernel_.variables.back() = variable;
  }
  return {this, var};
}

Code Emitter::local(Type type, std::size_t depth) {
  kernel_.variables.push_back({.type = type});
  depths_.push_back(depth);
  return {this, {static_cast<std::uint32_t>(depths_.size() - 1)}};
}

Code Emitter::integer(DType dtype, std::int64_t value) {
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - bit_width(dtype));
  return special({Variable::Kind::literal, {dtype}, static_cast<std::uint64_t>(value) & mask});
}

Code Emitter::real(DType dtype, double value) {
  return special({Variable::Kind::literal, {dtype}, encode_float(value, dtype)});
}

Code Emitter::size(const Size& size) {
  if (size.is_constant()) return integer(DType::i64, size.offset());
  const auto place = static_cast<std::size_t>(std::ranges::find(kernel_.arguments, size) - kernel_.arguments.begin());
  if (place == kernel_.arguments.size()) kernel_.arguments.push_back(size);
  return special({Variable::Kind::argument, {DType::i64}, place});
}

std::optional<Code> Emitter::fold_integers(Op op, DType dtype, const std::vector<Code>& operands) {
  if (operands[0].dtype() == DType::u64 && op != Op::convert) return std::nullopt;
  std::vector<std::int64_t> values;
  for (const Code operand : operands) {
    const std::optional<std::int64_t> value = operand.integer();
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  if (op == Op::convert && is_integer(dtype) && bit_width(dtype) >= 32) return integer(dtype, values[0]);
  const std::optional<Primitive> primitive = as_primitive(op);
  if (!primitive) return std::nullopt;
  return integer(dtype, apply_to_integers(*primitive, values.data(), dtype));
}

std::optional<Code> Emitter::fold(Op op, DType dtype, const std::vector<Code>& operands) {
  if (const auto folded = fold_integers(op, dtype, operands)) return folded;
  if (const auto condition = operands[0].integer(); condition && op == Op::select) return operands[2 - *condition];
  if (op == Op::convert && bit_width(dtype) >= 32 && is_float(dtype)) {
    if (const auto value = operands[0].real()) return real(dtype, *value);
  }
  if (operands.size() != 2) return std::nullopt;
  if (is_neutral(op, operands[1])) return operands[0];
  if (op != Op::sub && op != Op::div && is_neutral(op, operands[0])) return operands[1];
  if (op == Op::mul || op == Op::bit_and) {
    if (operands[0].integer() == 0 || operands[1].integer() == 0) return integer(dtype, 0);
  }
  return std::nullopt;
}

Code Emitter::once(Type type, Key key, const std::vector<Var>& operands, const std::function<Statement(Var)>& make) {
  std::size_t place = floor_;
  for (const Var operand : operands) {
    key.push_back(operand.index);
    if (operand) place = std::max(place, depths_[operand.index]);
  }
  key.insert(key.end(), {static_cast<std::int64_t>(type.dtype), type.lanes});
  Var& result = scopes_[place].known[key];
  if (!result) {
    result = local(type, place).var;
    scopes_[place].body.push_back(make(result));
  }
  return {this, result};
}

Code Emitter::apply(Op op, DType dtype, std::initializer_list<Code> operands) {
  if (const std::optional<Code> folded = fold(op, dtype, operands)) return *folded;
  Type type{dtype};
  std::vector<Var> vars;
  for (const Code operand : operands) {
    type.lanes = std::max(type.lanes, operand.lanes());
    vars.push_back(operand.var);
  }
  return once(type, {static_cast<std::int64_t>(op)}, vars,
              [&](Var result) { return Statement{Assign{result, op, vars}}; });
}

Code Emitter::pick(const std::vector<Code>& sources, std::vector<int> lanes) {
  std::vector<Var> vars;
  for (const Code source : sources) vars.push_back(source.var);
  Key key{pick_key};
  key.insert(key.end(), lanes.begin(), lanes.end());
  const Type type{sources.begin()->dtype(), static_cast<int>(lanes.size())};
  return once(type, key, vars,
              [&](Var result) { return Statement{picks_[result] = Pick{result, vars, std::move(lanes)}}; });
}

Code Emitter::regroup(const std::vector<Code>& sources, std::vector<int> lanes) {
  const int width = sources[0].lanes();
  std::vector<std::pair<Code, int>> picked;
  for (const int lane : lanes) picked.emplace_back(sources[lane / width], lane % width);
  const auto is_pick = [&](const auto& element) { return picks_.contains(element.first.var); };
  while (std::ranges::all_of(picked, is_pick)) {
    std::vector<std::pair<Code, int>> before;
    for (const auto& [source, lane] : picked) {
      const Pick& made = picks_.at(source.var);
      const int count = kernel_.type(made.sources[0]).lanes;
      before.emplace_back(Code{this, made.sources[made.lanes[lane] / count]}, made.lanes[lane] % count);
    }
    if (std::ranges::any_of(before, [&](const auto& one) { return one.first.type() != before[0].first.type(); })) break;
    picked = std::move(before);
  }
  std::vector<Code> used;
  bool is_identity = std::ssize(lanes) == picked[0].first.lanes();
  for (int i = 0; const auto& [source, lane] : picked) {
    auto place = std::ranges::find(used, source.var, &Code::var);
    if (place == used.end()) place = used.insert(place, source);
    lanes[i] = static_cast<int>(place - used.begin()) * source.lanes() + lane;
    is_identity &= lanes[i] == i;
    ++i;
  }
  return is_identity ? used[0] : pick(used, std::move(lanes));
}

std::size_t Emitter::parameter(const Parameter& wanted) {
  std::vector<Parameter>& all = kernel_.parameters;
  const auto place = static_cast<std::size_t>(std::ranges::find(all, wanted.buffer, &Parameter::buffer) - all.begin());
  if (place == all.size()) all.push_back(wanted);
  return place;
}

std::size_t Emitter::shared_array(DType dtype, int count) {
  kernel_.shared.push_back({dtype, count});
  return kernel_.shared.size() - 1;
}

Code Emitter::read(Type type, const Address& address, Code prefetches) {
  if (address.is_shared) {
    const Code result = local(type, depth());
    append(Read{result.var, address});
    return result;
  }
  return once(type, {read_key, static_cast<std::int64_t>(address.array)}, {address.offset, address.guard},
              [&](Var result) { return Statement{Read{result, address, prefetches.var}}; });
}

Code Emitter::copy(Code value) {
  const Code result = local(value.type(), depth());
  append(Assign{result.var, Op::copy, {value.var}});
  return result;
}

void Emitter::loop(Code count, const std::function<void(Code)>& body) {
  scopes_.emplace_back();
  const Code counter = local(count.type(), depth());
  body(counter);
  Loop made{counter.var, count.var, std::move(scopes_.back().body)};
  scopes_.pop_back();
  append(std::move(made));
}

void Emitter::branch(Code condition, const std::function<void()>& body) {
  scopes_.emplace_back();
  in_place(body);
  If made{condition.var, std::move(scopes_.back().body)};
  scopes_.pop_back();
  append(std::move(made));
}

void Emitter::in_place(const std::function<void()>& emit) {
  const std::size_t outer_floor = std::exchange(floor_, depth());
  emit();
  floor_ = outer_floor;
}

void Emitter::function(std::string name, const std::vector<DType>& parameters, std::optional<std::size_t> array,
                       const std::function<Code(const std::vector<Code>&)>& body) {
  scopes_.emplace_back();
  Function made{.name = std::move(name), .array = array};
  std::vector<Code> given;
  for (const DType dtype : parameters) made.parameters.push_back(given.emplace_back(local({dtype}, depth())).var);
  in_place([&] { made.result = body(given).var; });
  made.body = std::move(scopes_.back().body);
  scopes_.pop_back();
  append(std::move(made));
}

void Emitter::outside(std::size_t depth, const std::function<void()>& emit) {
  const auto kept = static_cast<std::ptrdiff_t>(std::max(depth, floor_) + 1);
  std::vector<Scope> open(std::make_move_iterator(scopes_.begin() + kept), std::make_move_iterator(scopes_.end()));
  scopes_.erase(scopes_.begin() + kept, scopes_.end());
  emit();
  std::ranges::move(open, std::back_inserter(scopes_));
}

Kernel Emitter::finish() && {
  kernel_.body = std::move(scopes_[0].body);
  return std::move(kernel_);
}

}  // namespace fusible::kernel
