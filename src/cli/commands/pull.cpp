#include "base/base64.h"
#include "base/printable.h"
#include "cli/commands/commands.h"
#include "cli/flags/flags.h"
#include "cli/io/console.h"
#include "hub/hub.h"
#include "json/json.h"
#include "text/utf8.h"

namespace norma::cli {
namespace {

/// A JSON string holds only UTF-8, so any other path is given in Base64 too.
Object members_of_path(const std::string& path) {
  Object members = {{"path", path}};
  if (text::valid_utf8_prefix(path) < path.size())
    members.emplace_back("path_base64", to_base64(std::as_bytes(std::span(path))));
  return members;
}

}  // namespace

void pull_command(Flags& flags) {
  hub::Settings settings = hub::Settings::from_environment();
  settings.on_progress = progress_bar();
  std::string model;
  std::string file;
  bool as_json = false;
  bool with_tower = true;
  bool with_head = true;
  flags.option("MODEL", model, "A model on Hugging Face, as owner/repo[@revision][:quant] or its address");
  flags.required();
  flags.option("-hff,--hf-file", file, "The file to take from that repository");
  flags.flag("--offline", settings.offline, "Use only models that are already downloaded");
  flags.flag("--no-mmproj", with_tower, "Leave out the model's image tower", false);
  flags.flag("--no-draft-head", with_head, "Leave out the draft head that is published beside it", false);
  flags.flag("--json", as_json,
             "Print a JSON object with the 'path' and any 'mmproj' and 'draft_head', or else the 'error'");
  flags.parse();

  const hub::Companions wanted{with_tower ? hub::Tower::WithModel : hub::Tower::None, with_head};
  if (!as_json) return write_answer(hub::resolve(settings, model, file, wanted).model.string() + "\n");
  try {
    const hub::ModelFiles files = hub::resolve(settings, model, file, wanted);
    Object members = members_of_path(files.model.string());
    if (!files.tower.empty()) members.emplace_back("mmproj", members_of_path(files.tower.string()));
    if (!files.draft_head.empty())
      members.emplace_back("draft_head", members_of_path(files.draft_head.string()));
    write_answer(Json(std::move(members)).text() + "\n");
  } catch (const Error& error) {
    write_answer(Json(Object{{"error", printable(error.what(), 4000)}}).text() + "\n");
    throw FailureShown{};
  }
}

}  // namespace norma::cli
