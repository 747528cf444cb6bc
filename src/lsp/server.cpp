#include "lsp/server.h"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "lsp/protocol.h"
#include "lsp/queries.h"
#include "support/files.h"
#include "syntax/format.h"

namespace fusible::lsp {
namespace {

namespace fs = std::filesystem;

enum class ErrorCode : std::int32_t {
  parse = -32700,
  invalid_request = -32600,
  no_method = -32601,
  bad_parameters = -32602,
  failed = -32803
};

Json failure(ErrorCode code, std::string_view message) { return {{"error", {{"code", code}, {"message", message}}}}; }

/// The protocol's `CompletionItemKind`.
int item_kind(Word::Kind kind) {
  switch (kind) {
    case Word::Kind::function:
      return 3;
    case Word::Kind::variable:
      return 6;
    case Word::Kind::parameter:
      return 10;
    case Word::Kind::rule:
      return 18;
    case Word::Kind::option:
    case Word::Kind::constant:
      return 21;
    case Word::Kind::type:
      return 25;
    default:
      return 14;
  }
}

struct Document {
  fs::path path;
  std::string text;
  Analysis analysis;

  /// The file as the analysis read it.
  [[nodiscard]] std::shared_ptr<const SourceFile> source() const {
    const auto& files = analysis.program->files;
    const auto found = std::ranges::find(files, path.string(), &SourceFile::path);
    return found != files.end() ? *found : std::make_shared<const SourceFile>(SourceFile{path.string(), text});
  }
};

class Server {
 public:
  Server(std::ostream& output, fs::path scratch) : output_(output), scratch_(std::move(scratch)) {}

  /// Whether to go on.
  bool handle(const Json& message) {
    if (!message.is_object()) return reply(nullptr, failure(ErrorCode::parse, "the message is no JSON object"));
    const Json method = message.value("method", Json());
    if (method == "exit") return false;
    if (method.is_null()) return true;
    const Json response = answer(method, message.value("params", Json()));
    return !message.contains("id") || reply(message["id"], response);
  }

  [[nodiscard]] bool is_shut_down() const { return is_shut_down_; }

 private:
  bool reply(const Json& id, Json response) {
    response["id"] = id;
    write_message(output_, std::move(response));
    return output_.good();
  }

  Json answer(const Json& method, const Json& parameters) {
    static const std::map<std::string, Json (Server::*)(const Json&)> handlers{
        {"initialize", &Server::initialize},
        {"shutdown", &Server::shut_down},
        {"textDocument/didOpen", &Server::open},
        {"textDocument/didChange", &Server::change},
        {"textDocument/didClose", &Server::close},
        {"textDocument/hover", &Server::hover},
        {"textDocument/definition", &Server::definition},
        {"textDocument/completion", &Server::complete},
        {"textDocument/formatting", &Server::format},
    };
    try {
      const auto handler = handlers.find(method.get<std::string>());
      if (is_shut_down_) return failure(ErrorCode::invalid_request, "the server is shut down");
      if (handler == handlers.end()) return failure(ErrorCode::no_method, "unknown method");
      return {{"result", (this->*handler->second)(parameters)}};
    } catch (const Json::exception& error) {
      return failure(ErrorCode::bad_parameters, error.what());
    } catch (const std::runtime_error& error) {
      return failure(ErrorCode::failed, error.what());
    }
  }

  Json initialize(const Json& /*parameters*/) {
    constexpr int whole_text = 1;
    return {{"serverInfo", {{"name", "fusible"}, {"version", FUSIBLE_VERSION}}},
            {"capabilities",
             {{"textDocumentSync", {{"openClose", true}, {"change", whole_text}}},
              {"hoverProvider", true},
              {"definitionProvider", true},
              {"completionProvider", Json::object()},
              {"documentFormattingProvider", true}}}};
  }

  Json shut_down(const Json& /*parameters*/) {
    is_shut_down_ = true;
    return nullptr;
  }

  static std::string uri_in(const Json& parameters) { return parameters.at("textDocument").at("uri"); }

  Document& document(const Json& parameters) {
    const auto found = documents_.find(uri_in(parameters));
    if (found == documents_.end()) throw Error(uri_in(parameters) + " is not open");
    return found->second;
  }

  Place place(const Json& parameters) {
    const Document& open = document(parameters);
    const auto source = open.source();
    return {open.analysis, source, offset_of(source->text, parameters.at("position"))};
  }

  Json open(const Json& parameters) {
    Document opened{path_of(uri_in(parameters)), parameters.at("textDocument").at("text")};
    documents_[uri_in(parameters)] = std::move(opened);
    return check_affected(uri_in(parameters));
  }

  Json change(const Json& parameters) {
    std::string& text = document(parameters).text;
    for (const Json& edit : parameters.at("contentChanges")) text = edit.at("text");
    return check_affected(uri_in(parameters));
  }

  Json close(const Json& parameters) {
    documents_.erase(uri_in(parameters));
    publish(uri_in(parameters), Json::array());
    return check_affected(uri_in(parameters));
  }

  /// Checks the document that changed and those that may import it, each with the editor's texts.
  Json check_affected(const std::string& changed) {
    CheckOptions options{.checks_graphs = true};
    for (const auto& [uri, open] : documents_) options.unsaved.emplace(open.path, open.text);
    for (auto& [uri, open] : documents_) {
      if (uri != changed && open.text.find("import") == std::string::npos) continue;
      open.analysis = analyze({&open.path, 1}, options);
      Json diagnostics = Json::array();
      for (const Diagnostic& error : open.analysis.errors) diagnostics.push_back(to_json(error, open));
      for (const Diagnostic& warning : open.analysis.program->warnings) {
        if (warning.span.file == open.source()) diagnostics.push_back(to_json(warning, open));
      }
      publish(uri, std::move(diagnostics));
    }
    return nullptr;
  }

  void publish(const std::string& uri, Json diagnostics) {
    write_message(output_, {{"method", "textDocument/publishDiagnostics"},
                            {"params", {{"uri", uri}, {"diagnostics", std::move(diagnostics)}}}});
  }

  /// An error in another file shows at the import of that file, or else at the top.
  [[nodiscard]] Json to_json(const Diagnostic& diagnostic, const Document& open) const {
    Span span = diagnostic.span;
    std::string message = diagnostic.message;
    Json related = Json::array();
    const auto add_note = [&](const Diagnostic& note) {
      if (note.span.file && !is_builtin(note.span))
        related.push_back({{"location", location(note.span)}, {"message", note.message}});
      if (!note.span.file) message += "\n" + note.message;
    };
    if (span.file && span.file->path != open.path.string()) {
      add_note(diagnostic);
      message = fmt::format("{}: {}", span.location(), message);
      const auto import = std::ranges::find_if(open.analysis.references, [&](const Reference& reference) {
        return reference.use.file == open.source() && reference.declaration.file == span.file &&
               reference.declaration.end == 0;
      });
      span = import != open.analysis.references.end() ? import->use : Span();
    }
    std::ranges::for_each(diagnostic.notes, add_note);
    return {{"range", range_of(span)},
            {"severity", diagnostic.severity == Severity::error ? 1 : 2},
            {"source", "fusible"},
            {"message", message},
            {"relatedInformation", related}};
  }

  [[nodiscard]] Json location(const Span& span) const {
    fs::path path = span.file->path;
    if (is_builtin(span)) {
      path = scratch_ / span.file->path.substr(builtin_prefix.size());
      fs::create_directories(path.parent_path());
      write_file(path, span.file->text);
    }
    const auto open = std::ranges::find_if(documents_, [&](const auto& entry) { return entry.second.path == path; });
    return {{"uri", open != documents_.end() ? open->first : uri_of(path)}, {"range", range_of(span)}};
  }

  Json hover(const Json& parameters) {
    const std::optional<std::string> text = hover_text(place(parameters));
    return text ? Json{{"contents", {{"kind", "markdown"}, {"value", *text}}}} : Json();
  }

  Json definition(const Json& parameters) {
    const Span span = declaration_at(place(parameters));
    return span.file ? location(span) : Json();
  }

  Json complete(const Json& parameters) {
    const Place at = place(parameters);
    const Json typed = range_of(at.file->text, name_around(at.file->text, at.offset).first, at.offset);
    Json items = Json::array();
    for (const Word& word : completions(at)) {
      items.push_back({{"label", word.name},
                       {"kind", item_kind(word.kind)},
                       {"detail", word.code.substr(0, word.code.find_first_of("\r\n"))},
                       {"documentation", {{"kind", "markdown"}, {"value", word.summary}}},
                       {"textEdit", {{"range", typed}, {"newText", word.name}}}});
    }
    return items;
  }

  /// A text that does not parse stays as it is: its errors are showing already.
  Json format(const Json& parameters) {
    const Document& open = document(parameters);
    Json edits = Json::array();
    try {
      const std::string text = formatted(open.path.string(), open.text);
      if (text != open.text) edits.push_back({{"range", range_of(open.text, 0, open.text.size())}, {"newText", text}});
    } catch (const Error&) {
      return nullptr;
    }
    return edits;
  }

  std::ostream& output_;
  fs::path scratch_;
  std::map<std::string, Document> documents_;  // by URI
  bool is_shut_down_ = false;
};

}  // namespace

bool serve(std::istream& input, std::ostream& output, const fs::path& scratch) {
  Server server(output, scratch);
  for (auto body = read_message(input); body && server.handle(Json::parse(*body, nullptr, false));)
    body = read_message(input);
  return server.is_shut_down();
}

}  // namespace fusible::lsp
