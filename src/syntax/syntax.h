#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <FuseLexer.h>
#include <FuseParser.h>

#include "syntax/ast.h"

// The generated parser and what stands directly on it. Only this folder's parsing and formatting see ANTLR.
namespace fusible {

/// How deep an expression may nest, so that no stage that recurses on one can exhaust the stack.
inline constexpr int max_nesting = 256;

class Syntax {
 public:
  /// Throws `Error` if the text has too many tokens.
  explicit Syntax(std::shared_ptr<const SourceFile> source);

  /// Visits each well-formed declaration, whose tree lives only during the call. After an error, from the parser
  /// or from `visit`, it notes that in `file` and resumes at the next declaration.
  void for_each_declaration(ast::File& file, const std::function<void(FuseParser::DeclarationContext*)>& visit);
  /// The whole text as one expression. Throws `Error`.
  FuseParser::ExpressionContext* expression();

  [[nodiscard]] std::string_view source() const { return source_->text; }
  /// With the comments.
  [[nodiscard]] antlr4::Token* token(std::size_t index) const { return tokens_.get(index); }
  [[nodiscard]] std::size_t token_count() { return tokens_.size(); }

  [[nodiscard]] Span span(const antlr4::Token* token) const;
  [[nodiscard]] Span span(const antlr4::ParserRuleContext* context) const;
  [[nodiscard]] std::string_view text(const antlr4::Token* token) const;

 private:
  class Lexer : public FuseLexer {
   public:
    Lexer(antlr4::CharStream* input, std::string path) : FuseLexer(input), path_(std::move(path)) {}
    std::unique_ptr<antlr4::Token> nextToken() override;

   private:
    std::string path_;
    std::size_t count_ = 0;
  };

  class Parser : public FuseParser {
   public:
    Parser(antlr4::TokenStream* tokens, const Syntax& syntax);
    void enterRule(antlr4::ParserRuleContext* context, std::size_t state, std::size_t rule) override;

   private:
    const Syntax& syntax_;
  };

  [[nodiscard]] std::uint32_t offset(std::size_t character) const;
  [[nodiscard]] bool starts_line(const antlr4::Token* token) const;
  void skip_declaration(std::size_t first, std::size_t failed);

  std::shared_ptr<const SourceFile> source_;
  std::vector<std::uint32_t> offsets_;  // of each character, unless all are one byte
  antlr4::ANTLRInputStream input_;
  Lexer lexer_;
  antlr4::CommonTokenStream tokens_;
  Parser parser_;
};

/// What the parser wanted and what it found, in a user's words.
Diagnostic syntax_error(const Syntax& syntax, antlr4::Parser& parser, const antlr4::RecognitionException& error);

ast::Name to_name(const Syntax& syntax, const antlr4::Token* token);
ast::Expr to_number(const Syntax& syntax, const antlr4::Token* token);
ast::Expr to_expr(const Syntax& syntax, FuseParser::ExpressionContext* context);
/// `arguments` may be null.
ast::Expr to_call(const Syntax& syntax, FuseParser::NameContext* name, FuseParser::ArgumentsContext* arguments);
ast::Type to_type(const Syntax& syntax, FuseParser::TypeContext* context);
/// Null for null.
std::shared_ptr<const ast::Type> to_type(const Syntax& syntax, FuseParser::AnnotationContext* context);

}  // namespace fusible
