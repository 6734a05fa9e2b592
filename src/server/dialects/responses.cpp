// The routes of OpenAI's Responses.

#include "server/dialects/responses.h"

#include <algorithm>

#include "base/printable.h"
#include "server/dialects/routes.h"

namespace norma::server::openai {
namespace {

[[noreturn]] void refuse_as_not_stored(const std::string& id, const std::string& field) {
  throw Refusal(404, fmt::format("'{}': no response with the id '{}' is stored", field, printable(id)),
                field);
}

}  // namespace

std::optional<ItemPlace> ItemPlace::of(const std::string& id) {
  const size_t first = id.find('_');
  const size_t last = id.rfind('_');
  if (first == last || last + 2 >= id.size()) return std::nullopt;
  return ItemPlace{"resp" + id.substr(first, last - first), id[last + 1] == 'i' ? Side::input : Side::output,
                   std::strtoull(&id[last + 2], nullptr, 10)};
}

std::string ItemPlace::id(std::string_view prefix) const {
  return fmt::format("{}{}_{}{}", prefix, response.substr(response.find('_')),
                     side == Side::input ? 'i' : 'o', index);
}

std::shared_ptr<const ResponseStore::Entry> stored_response(Call& call, const std::string& id,
                                                            const std::string& field) {
  auto entry = call.responses.find(call.client, id);
  if (!entry) refuse_as_not_stored(id, field);
  constexpr uint64_t per_byte = 32;  // To parse, render and tokenize it.
  const uint64_t bytes = per_byte * (entry->input.size() + entry->response.size());
  call.reserve(bytes);
  call.reading_bytes += bytes - bytes / 4;
  return entry;
}

void responses(Exchange& exchange) { respond(exchange, read_response_request(exchange)); }

void count_response_tokens(Exchange& exchange) {
  reply_with_input_tokens(exchange, read_response_request(exchange).completion);
}

void retrieve_response(Call& call) {
  call.body["stream"].unsupported(false);
  call.responder.respond({.body = stored_response(call, call.subject, "response_id")->response});
}

void delete_response(Call& call) {
  if (!call.responses.erase(call.client, call.subject)) refuse_as_not_stored(call.subject, "response_id");
  call.reply(Object{{"id", call.subject}, {"object", "response.deleted"}, {"deleted", true}});
}

void input_items(Call& call) {
  const Field& query = call.body;
  Array items = *Json::parse(stored_response(call, call.subject, "response_id")->input).array();
  if (!query["order"] || query["order"].one_of({"asc", "desc"}) == 1) std::ranges::reverse(items);
  const auto id_of = [](const Json& item) { return Field(item)["id"].string(); };
  if (const Field after = query["after"]) {
    const auto last_seen = std::ranges::find(items, after.string(), id_of);
    if (last_seen == items.end()) after.refuse("no input item has that id");
    items.erase(items.begin(), last_seen + 1);
  }
  int limit = 20;
  query["limit"].read(limit, 1, 100);
  const bool has_more = std::ssize(items) > limit;
  if (has_more) items.resize(limit);
  call.reply(Object{{"object", "list"},
                    {"data", items},
                    {"first_id", items.empty() ? "" : id_of(items.front())},
                    {"last_id", items.empty() ? "" : id_of(items.back())},
                    {"has_more", has_more}});
}

}  // namespace norma::server::openai
