#include "hub/names.h"

#include <algorithm>
#include <cctype>
#include <optional>

#include "base/error.h"
#include "base/os/paths.h"
#include "base/printable.h"
#include "hub/http.h"

namespace norma::hub {
namespace {

bool skip(std::string_view& text, std::string_view prefix) {
  const bool is_there = text.starts_with(prefix);
  if (is_there) text.remove_prefix(prefix.size());
  return is_there;
}

/// Takes what precedes the first of `ends`, or else everything.
std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(taken.size());
  return taken;
}

std::string take_repository(std::string_view& text) {
  const std::string_view owner = take_until(text, "/");
  skip(text, "/");
  return fmt::format("{}/{}", owner, take_until(text, "/@:"));
}

/// Where a path may follow, only the hub's own references have slashes that are not escaped.
std::string take_revision(std::string_view& text) {
  const std::string_view start = text;
  if (!skip(text, "refs/pr/")) skip(text, "refs/convert/");
  take_until(text, "/:");
  return unescape(start.substr(0, start.size() - text.size()));
}

/// What follows the host, if this is an address on the hub.
std::optional<std::string_view> path_on_site(std::string_view address, std::string_view endpoint) {
  for (std::string_view* url : {&address, &endpoint}) {
    if (!skip(*url, "https://")) skip(*url, "http://");
  }
  for (const std::string_view site :
       std::initializer_list<std::string_view>{endpoint, "hf.co", "huggingface.co", "www.huggingface.co"}) {
    if (std::string_view path = address; skip(path, site) && skip(path, "/") && path.find('/') != path.npos) {
      return path;
    }
  }
  return std::nullopt;
}

/// Reads the ":tag" that may end a name. Nothing else may be left.
std::optional<ModelName> with_tag(ModelName name, std::string_view rest) {
  if (rest.empty()) return name;
  if (!skip(rest, ":") || rest.empty()) return std::nullopt;
  name.tag = rest;
  return name;
}

/// "owner/repo[@revision][:tag]"
std::optional<ModelName> read_short_name(std::string_view text) {
  ModelName name{take_repository(text)};
  if (skip(text, "@")) {
    name.revision = unescape(take_until(text, ":"));
    if (name.revision.empty()) return std::nullopt;
  }
  return with_tag(name, text);
}

/// "[models/]owner/repo[@revision][/path]"
std::optional<ModelName> read_uri(std::string_view text) {
  skip(text, "models/");
  ModelName name{take_repository(text)};
  if (skip(text, "@")) name.revision = take_revision(text);
  if (!skip(text, "/")) return with_tag(name, text);
  name.tag = text;
  return name;
}

/// A short name, or "owner/repo/{tree,blob,resolve}/revision[/path]". Either may have a query.
std::optional<ModelName> read_page(std::string_view address) {
  std::string_view text = take_until(address, "?#");
  if (text.ends_with('/')) text.remove_suffix(1);
  std::string_view rest = text;
  std::optional name = ModelName{take_repository(rest)};
  if (skip(rest, "/tree/") || skip(rest, "/blob/") || skip(rest, "/resolve/")) {
    name->revision = take_revision(rest);
    if (skip(rest, "/")) {
      name->tag = unescape(rest);
    } else {
      name = with_tag(*name, rest);
    }
  } else {
    name = read_short_name(text);
  }
  // A model's page has this query while it shows one of the files.
  if (name && skip(address, "?show_file_info=")) name->tag = unescape(take_until(address, "&#"));
  return name;
}

bool is_well_formed(const ModelName& name) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) || c == '-' || c == '_' || c == '.' || c == '/';
  };
  return std::ranges::all_of(name.repository, is_allowed) && is_plain_path(name.repository) &&
         (name.revision.empty() || is_plain_path(name.revision)) &&
         (name.tag.empty() || is_plain_path(name.tag));
}

}  // namespace

ModelName ModelName::parse(std::string_view endpoint, std::string_view model, std::string_view file) {
  std::optional<ModelName> name;
  if (std::string_view uri = model; skip(uri, "hf://")) {
    name = read_uri(uri);
  } else if (const auto path = path_on_site(model, endpoint)) {
    name = read_page(*path);
  } else if (model.find("://") != model.npos) {
    fail("'{}' is not a model's address on Hugging Face, or on the mirror that HF_ENDPOINT names",
         printable(model));
  } else {
    name = read_short_name(model);
  }
  if (!name || !is_well_formed(*name)) {
    fail("'{}' is not a model's name, such as owner/repo or owner/repo:Q4_K_M{}", printable(model),
         model.find('/') == model.npos ? "; models come from Hugging Face, not from Ollama's library" : "");
  }
  if (!file.empty()) {
    name->tag = file;
    if (!is_plain_path(file) || !name->names_file()) {
      fail("'{}' is not the path of a GGUF file within a repository", printable(file));
    }
  }
  return *name;
}

std::string ModelName::snapshot() const {
  return revision.empty() || revision == "main" ? repository : repository + "@" + escape(revision);
}

bool is_plain_path(std::string_view path) {
  const std::string framed = fmt::format("/{}/", path);
  return framed.find("/.") == framed.npos && framed.find("//") == framed.npos &&
         printable(path, 1000) == path && os::is_ordinary_path(path);
}

}  // namespace norma::hub
