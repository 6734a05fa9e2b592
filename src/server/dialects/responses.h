#pragma once

// OpenAI's Responses: what its reader, its writer and its routes share.

#include "server/dialects/toolbox.h"

namespace norma::server::openai {

struct ResponseRequest {
  std::string id = new_id("resp_");
  CompletionRequest completion;
  Toolbox tools;
  Array offered_tools;  ///< Those of `tools` in the body that were not left out.
  Array items;          ///< The conversation without the instructions, as it is stored and listed.
  bool is_stored = true;
  bool summarizes_reasoning = false;
  bool packs_reasoning = false;
};

ResponseRequest read_response_request(Exchange& exchange);

/// Runs the request, stores the response if it should be, and answers.
void respond(Exchange& exchange, const ResponseRequest& request);

enum class Side { input, output };

/// Where an item is stored. Its id spells this out, as in "msg_<the response's digits>_o2".
struct ItemPlace {
  std::string response;
  Side side;
  size_t index;

  static std::optional<ItemPlace> of(const std::string& id);
  std::string id(std::string_view prefix) const;
};

/// A 404 unless this client has stored it. `field` names where the id came from. It reserves the memory to
/// read it.
std::shared_ptr<const ResponseStore::Entry> stored_response(Call& call, const std::string& id,
                                                            const std::string& field);

}  // namespace norma::server::openai
