#include "syntax/syntax.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>
#include <support/Utf8.h>

#include "support/files.h"
#include "syntax/errors.h"
#include "syntax/parse.h"

namespace fusible {
namespace {

constexpr std::size_t max_file_mebibytes = 64;
constexpr std::size_t max_tokens = 2'000'000;  // each costs some hundred bytes while the file is parsed
constexpr std::size_t max_syntax_errors = 50;

/// Leaves the declaration at its first error.
class StopAtError : public antlr4::DefaultErrorStrategy {
 public:
  explicit StopAtError(const Syntax& syntax) : syntax_(syntax) {}

  void reportError(antlr4::Parser* parser, const antlr4::RecognitionException& error) override {
    throw Error({syntax_error(syntax_, *parser, error)});
  }
  antlr4::Token* recoverInline(antlr4::Parser* parser) override { throw antlr4::InputMismatchException(parser); }
  void sync(antlr4::Parser* /*parser*/) override {}

 private:
  const Syntax& syntax_;
};

bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80U; }

std::vector<std::uint32_t> character_offsets(std::string_view text) {
  std::vector<std::uint32_t> offsets;
  if (std::ranges::all_of(text, is_ascii)) return offsets;
  for (std::size_t at = 0; at < text.size(); at += antlrcpp::Utf8::decode(text.substr(at)).second) {
    offsets.push_back(static_cast<std::uint32_t>(at));
  }
  offsets.push_back(static_cast<std::uint32_t>(text.size()));
  return offsets;
}

bool starts_declaration(std::string_view word) {
  constexpr std::array<std::string_view, 9> words{"import", "option",   "op",   "pattern", "extern",
                                                  "rule",   "pipeline", "test", "graph"};
  return std::ranges::find(words, word) != words.end();
}

}  // namespace

std::string read_text(const std::filesystem::path& path) { return read_start(path, (max_file_mebibytes << 20U) + 1); }

std::shared_ptr<const SourceFile> make_source(std::string path, std::string bytes) {
  if (bytes.size() > max_file_mebibytes << 20U) {
    throw Error(fmt::format("{}: a .fuse file may hold at most {} MiB", path, max_file_mebibytes));
  }
  constexpr std::string_view mark = "\xef\xbb\xbf";
  while (bytes.starts_with(mark)) bytes.erase(0, mark.size());
  const std::string_view text = bytes;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Error(fmt::format("{}: the file is UTF-16 text; save it as UTF-8", path));
  }
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t length = is_ascii(text[at]) ? 1 : antlrcpp::Utf8::decode(text.substr(at)).second;
    if (text[at] == '\0' || (length == 1 && !is_ascii(text[at]))) {
      const auto valid = std::make_shared<const SourceFile>(SourceFile{std::move(path), bytes.substr(0, at)});
      const auto end = static_cast<std::uint32_t>(at);
      fail_at({valid, end, end}, fmt::format("the file is not UTF-8 text: byte 0x{:02x} stands here",
                                             static_cast<unsigned char>(text[at])));
    }
    at += length;
  }
  return std::make_shared<const SourceFile>(SourceFile{std::move(path), std::move(bytes)});
}

std::unique_ptr<antlr4::Token> Syntax::Lexer::nextToken() {
  if (++count_ > max_tokens) throw Error(fmt::format("{}: a .fuse file may hold at most {} tokens", path_, max_tokens));
  return FuseLexer::nextToken();
}

Syntax::Parser::Parser(antlr4::TokenStream* tokens, const Syntax& syntax) : FuseParser(tokens), syntax_(syntax) {
  removeErrorListeners();
  setErrorHandler(std::make_shared<StopAtError>(syntax));
  getInterpreter<antlr4::atn::ParserATNSimulator>()->setPredictionMode(antlr4::atn::PredictionMode::SLL);
}

void Syntax::Parser::enterRule(antlr4::ParserRuleContext* context, std::size_t state, std::size_t rule) {
  constexpr int rules_per_bracket = 3;
  const bool recurses = rule == RuleExpression || rule == RuleBound || rule == RuleRegion;
  if (recurses && context->depth() > rules_per_bracket * max_nesting) {
    fail_at(syntax_.span(getCurrentToken()),
            fmt::format("brackets nest too deeply: the limit, which counts each 'if' too, is {}", max_nesting),
            {help("name a part in a line of its own")});
  }
  FuseParser::enterRule(context, state, rule);
}

Syntax::Syntax(std::shared_ptr<const SourceFile> source)
    : source_(std::move(source)),
      offsets_(character_offsets(source_->text)),
      input_(source_->text),
      lexer_(&input_, source_->path),
      tokens_(&lexer_),
      parser_(&tokens_, *this) {
  tokens_.fill();
}

void Syntax::for_each_declaration(ast::File& file, const std::function<void(FuseParser::DeclarationContext*)>& visit) {
  while (tokens_.LA(1) != antlr4::Token::EOF && file.errors.size() < max_syntax_errors) {
    const std::size_t first = tokens_.index();
    const antlr4::Token* name = tokens_.LT(text(tokens_.LT(1)) == "extern" ? 3 : 2);
    try {
      visit(parser_.declaration());
    } catch (const Error& error) {
      file.errors.push_back(error.diagnostics().front());
      file.broken.emplace_back(text(name));
      skip_declaration(first, tokens_.index());
      parser_.setContext(nullptr);
      parser_.setState(antlr4::atn::ATNState::INVALID_STATE_NUMBER);
    }
    parser_.getTreeTracker().reset();
  }
}

/// Goes on to a word that starts a line, is no further in than the broken declaration, and is no variable. That is a
/// keyword, or any word after a closing brace that stands as far out.
void Syntax::skip_declaration(std::size_t first, std::size_t failed) {
  const int indent = starts_declaration(text(token(first))) ? span(token(first)).column() : 1;
  const auto stands_out = [&](const antlr4::Token* word) { return starts_line(word) && span(word).column() <= indent; };
  // A missing bracket shows only after the next keyword has been read as a name.
  tokens_.seek(std::max(first + 1, failed - std::min<std::size_t>(failed, 1)));
  for (; tokens_.LA(1) != antlr4::Token::EOF; tokens_.consume()) {
    const antlr4::Token* next = tokens_.LT(1);
    const bool follows_body =
        next->getType() == FuseParser::NAME && text(tokens_.LT(-1)) == "}" && stands_out(tokens_.LT(-1));
    if ((starts_declaration(text(next)) || follows_body) && stands_out(next) &&
        text(tokens_.LT(2)).find_first_of("=,:") != 0)
      return;
  }
}

bool Syntax::starts_line(const antlr4::Token* token) const {
  const std::string_view before = std::string_view(source_->text).substr(0, offset(token->getStartIndex()));
  const std::size_t last = before.find_last_not_of(" \t");
  return last == std::string_view::npos || before[last] == '\n' || before[last] == '\r';
}

FuseParser::ExpressionContext* Syntax::expression() {
  FuseParser::ExpressionContext* context = parser_.expression();
  if (const antlr4::Token* next = tokens_.LT(1); next->getType() != antlr4::Token::EOF) {
    fail_at(span(next), fmt::format("expected an operator, found '{}'", text(next)));
  }
  return context;
}

std::uint32_t Syntax::offset(std::size_t character) const {
  return offsets_.empty() ? static_cast<std::uint32_t>(character) : offsets_[character];
}

Span Syntax::span(const antlr4::Token* token) const {
  return {source_, offset(token->getStartIndex()), offset(token->getStopIndex() + 1)};
}

Span Syntax::span(const antlr4::ParserRuleContext* context) const {
  return {source_, offset(context->start->getStartIndex()), offset(context->stop->getStopIndex() + 1)};
}

std::string_view Syntax::text(const antlr4::Token* token) const {
  const std::uint32_t begin = offset(token->getStartIndex());
  return std::string_view(source_->text).substr(begin, offset(token->getStopIndex() + 1) - begin);
}

}  // namespace fusible
