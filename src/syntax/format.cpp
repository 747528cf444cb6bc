#include "syntax/format.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "syntax/errors.h"
#include "syntax/parse.h"
#include "syntax/syntax.h"

namespace fusible {
namespace {

using antlr4::ParserRuleContext;
using antlr4::Token;

constexpr int block_indent = 2;
constexpr int hanging_indent = 4;

/// Writes tokens, and the comments and line breaks that stood before them.
class Layout {
 public:
  explicit Layout(Syntax& syntax) : syntax_(syntax), source_(syntax.source()) {
    const std::size_t first_end = source_.find('\n');
    if (first_end != std::string_view::npos && source_.substr(0, first_end).ends_with('\r')) line_end_ = "\r\n";
  }

  struct Placement {
    int indent = 0;  // if the token starts a line
    bool spaced = true;
    bool starts_line = false;
  };

  void put(const Token* token, Placement placement) {
    const bool closes = syntax_.text(token) == "}";
    for (; next_ < token->getTokenIndex(); ++next_) {
      write(syntax_.token(next_), {.indent = placement.indent + (closes ? block_indent : 0)});
    }
    write(token, placement);
    ++next_;
  }

  /// Whether the token will start a line even if it is not made to.
  [[nodiscard]] bool was_broken_before(const Token* token) const {
    return next_ < token->getTokenIndex() || breaks_before(token) > 0;
  }
  [[nodiscard]] int line_indent() const { return line_indent_; }
  void want_blank_line() { wants_blank_ = true; }

  std::string finish() && {
    put(syntax_.token(syntax_.token_count() - 1), {.starts_line = true});
    return std::move(text_);
  }

 private:
  [[nodiscard]] int breaks_before(const Token* token) const {
    const std::string_view gap = source_.substr(end_, syntax_.span(token).begin - end_);
    return static_cast<int>(std::max(std::ranges::count(gap, '\n'), std::ranges::count(gap, '\r')));
  }

  void write(const Token* token, const Placement& placement) {
    const bool is_comment = token->getType() == FuseParser::COMMENT;
    std::string_view word = syntax_.text(token);
    if (is_comment) word = word.substr(0, word.find_last_not_of(" \t") + 1);
    const int breaks = breaks_before(token);
    if (!text_.empty() && (placement.starts_line || breaks > 0)) {
      const bool is_edge = previous_ == "{" || word == "}" || word.empty();
      if ((std::exchange(wants_blank_, false) || breaks > 1) && !is_edge) text_ += line_end_;
      text_ += line_end_;
      text_.append(static_cast<std::size_t>(line_indent_ = placement.indent), ' ');
    } else if (!text_.empty() && placement.spaced) {
      text_ += is_comment ? "  " : " ";
    }
    text_ += previous_ = word;
    end_ = syntax_.span(token).end;
  }

  Syntax& syntax_;
  std::string_view source_;
  std::string_view line_end_ = "\n";
  std::string text_;
  std::string_view previous_;
  std::size_t next_ = 0;  // the first token that is not written
  std::size_t end_ = 0;   // in the source, of the last that is
  int line_indent_ = 0;
  bool wants_blank_ = false;
};

/// Says where each token of a parse tree goes.
class Formatter {
 public:
  explicit Formatter(Syntax& syntax) : syntax_(syntax), layout_(syntax) {}

  void add(FuseParser::DeclarationContext* declaration) {
    const bool has_body = syntax_.text(declaration->stop) == "}";
    if (std::exchange(had_body_, has_body)) layout_.want_blank_line();
    start_item(declaration, 0);
  }

  std::string finish() && { return std::move(layout_).finish(); }

 private:
  struct Margins {
    int item;     // of the clause or line that is being written
    int hanging;  // of its further lines
  };

  void start_item(ParserRuleContext* context, int margin) {
    next_ = {.indent = margin, .starts_line = true};
    visit(context, {margin, margin + hanging_indent});
  }

  /// Spellings that start lines stand under each other, with each `|` out to their left.
  void visit_spelling(ParserRuleContext* context, Margins margins, bool follows_leading_bar) {
    if (!follows_leading_bar && !layout_.was_broken_before(context->start)) return visit(context, margins);
    next_ = {.indent = margins.hanging};
    visit(context, {margins.hanging, margins.hanging + block_indent});
  }

  /// Whether the token touches the one before it.
  [[nodiscard]] bool is_tight(std::string_view word, const ParserRuleContext* context) const {
    const std::size_t rule = context->getRuleIndex();
    const auto* parent = antlrcpp::downCast<const ParserRuleContext*>(context->parent);
    if (word == "(") return rule == FuseParser::RuleArguments || (rule == FuseParser::RuleParameters && follows_name_);
    if (word == "[")
      return rule == FuseParser::RuleSubscript || (rule == FuseParser::RuleDims && parent->start != context->start);
    return word == "," || word == ")" || word == "]" || word == ":" || word == "?" ||
           (word == "=" && rule == FuseParser::RuleArgument);
  }

  static bool binds_next(std::string_view word, std::size_t rule) {
    return word == "(" || word == "[" || word == "@" || word == ".." ||
           (word == "-" && rule == FuseParser::RuleOperand) || (word == "=" && rule == FuseParser::RuleArgument) ||
           (word == ":" && rule == FuseParser::RuleSubscript);
  }

  void put(const Token* token, const ParserRuleContext* context, int indent, bool starts_line = false) {
    const std::string_view word = syntax_.text(token);
    Layout::Placement placement = std::exchange(next_, {}).value_or(Layout::Placement{indent, true, starts_line});
    placement.spaced = !std::exchange(is_bound_, binds_next(word, context->getRuleIndex())) && !is_tight(word, context);
    follows_name_ = context->getRuleIndex() == FuseParser::RuleName;
    layout_.put(token, placement);
  }

  /// Braces hold one item on each line, but a pass's rules stay as they were put.
  void visit_braces(ParserRuleContext* context, std::span<antlr4::tree::ParseTree* const> parts, int margin) {
    const int inner = margin + block_indent;
    const bool is_pass = context->getRuleIndex() == FuseParser::RulePass;
    const Span braces = join(syntax_.span(token_of(parts.front())), syntax_.span(context->stop));
    const bool is_open =
        (!is_pass && parts.size() > 2) || braces.text().find_first_of("\r\n") != std::string_view::npos;
    bool returns = false;
    put(token_of(parts.front()), context, margin);
    if (is_open) next_ = {.indent = inner, .starts_line = true};
    for (auto* part : parts.subspan(1, parts.size() - 2)) {
      if (const Token* token = token_of(part)) {
        const bool is_return = syntax_.text(token) == "return";
        returns = returns || is_return;
        put(token, context, inner, is_return);
      } else if (auto* item = antlrcpp::downCast<ParserRuleContext*>(part); is_pass || returns) {
        visit(item, {inner, is_pass ? inner : inner + hanging_indent});
      } else {
        start_item(item, inner);
      }
    }
    next_.reset();
    is_bound_ = parts.size() == 2;
    put(context->stop, context, margin, is_open);
  }

  void visit(ParserRuleContext* context, Margins margins) {
    const std::span<antlr4::tree::ParseTree* const> parts = context->children;
    int opener_indent = 0;
    bool follows_leading_bar = false;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Token* token = token_of(parts[i]);
      const std::string_view word = token != nullptr ? syntax_.text(token) : "";
      if (word == "{") return visit_braces(context, parts.subspan(i), margins.item);
      if (token == nullptr) {
        auto* part = antlrcpp::downCast<ParserRuleContext*>(parts[i]);
        part->getRuleIndex() == FuseParser::RuleSpelling ? visit_spelling(part, margins, follows_leading_bar)
                                                         : visit(part, margins);
      } else if (word == "|") {
        follows_leading_bar = layout_.was_broken_before(token);
        put(token, context, margins.item + block_indent);
      } else {
        put(token, context, word == ")" || word == "]" ? opener_indent : margins.hanging);
      }
      if (word == "(" || word == "[") margins.hanging = (opener_indent = layout_.line_indent()) + hanging_indent;
    }
  }

  /// Null for a part that is no token.
  static const Token* token_of(antlr4::tree::ParseTree* part) {
    return antlr4::tree::TerminalNode::is(part) ? antlrcpp::downCast<antlr4::tree::TerminalNode*>(part)->getSymbol()
                                                : nullptr;
  }

  Syntax& syntax_;
  Layout layout_;
  std::optional<Layout::Placement> next_;  // of the next token, where its context has decided that
  bool is_bound_ = false;                  // the last token touches the next
  bool follows_name_ = false;
  bool had_body_ = false;
};

}  // namespace

std::string formatted(std::string path, const std::string& bytes) {
  const auto source = make_source(std::move(path), bytes);
  if (auto errors = parse(source).errors; !errors.empty()) throw Error(std::move(errors));
  Syntax syntax(source);
  Formatter formatter(syntax);
  ast::File unused;
  syntax.for_each_declaration(unused, [&](FuseParser::DeclarationContext* declaration) { formatter.add(declaration); });
  return bytes.substr(0, bytes.size() - source->text.size()) + std::move(formatter).finish();
}

}  // namespace fusible
