#include "engine/speculation/phrasebook.h"

#include <algorithm>

namespace norma::engine {
namespace {

/// Of the tokens that follow some other here, the commonest is guessed, or else the first.
constexpr std::string_view stock_phrases =
    " of the| in the| to the| on the| at the| by the| from the| with the| for the| into the| through the|"
    " during the| over the| about the| that the| as a| is a| was a| are the| be a| and the|, and|. The|"
    ":\n\n1. **|.\n\n2. **|.\n\n3. **|.\n\n4. **|.\n\n5. **|.\n\n6. **| such as| can be| can also be|"
    " may be| will be| should be| would be| could be| must be| might be| has been| have been| had been|"
    " as well as| due to the| based on the| rather than| instead of| because of the| in order to|"
    " according to| lead to| leads to| led to| leading to| able to| need to| needs to| want to| try to|"
    " trying to| used to| tend to| likely to| refers to| related to| compared to| similar to|"
    " contribute to| contributed to| access to| respond to| ability to| opportunity to| way to| ways to|"
    " how to| going to| important to| essential to| sure to| designed to| happy to| continue to| began to|"
    " decided to| due to| up to| back to| one of the| part of the| type of| types of| kind of| sense of|"
    " lack of| variety of| range of| number of| amount of| set of| series of| lot of| out of| end of the|"
    " form of| use of| risk of| example of| aware of| consists of| focus on| depends on| depending on|"
    " rely on| impact on| role in| result in| resulting in| involved in| interested in| known as|"
    " known for| responsible for| associated with| along with| deal with| filled with| Here are some|"
    " Here's a| There are several| there is a| For example,| For instance,| However,| Additionally,|"
    " Finally,| First,| Second,| Next,| Then,| Overall,| Also,| Furthermore,| Therefore,| In summary,|"
    " In conclusion,| Remember,| On the other hand,| It's a| it's important to| This is a|"
    " This can help you| you can| You can also| If you| if you're| when you| which is| which can| they are|"
    " They are| we can| I'm| I hope this| Make sure| make sure| don't| doesn't| does not| do not| help you|"
    " allows you to| each other| at least| not only| but also| so that| means that| ensure that| no longer|"
    " even if| more than| keep in mind| Once upon a time,| Thank you for| let me know if you|"
    " the same time| a few| the most| upon the| within the| across the| around the| between the|"
    " throughout the| against the| under the| after the| before the| when the| where the| while the|"
    " all the| like a| create a| creating a| have a| has a| had a| take a| provide a| provides a| become a|"
    " using a| use a| including the| understand the| Consider the|";

}  // namespace

Phrasebook::Phrasebook(const text::Tokenizer& tokenizer) {
  std::map<Context, std::vector<Token>> followers;
  for (std::string_view rest = stock_phrases; !rest.empty(); rest.remove_prefix(rest.find('|') + 1)) {
    const std::vector<Token> tokens =
        tokenizer.encode(rest.substr(0, rest.find('|')), {.add_special = false, .add_space = false});
    for (size_t i = 1; i < tokens.size(); ++i) {
      followers[{any_token, tokens[i - 1]}].push_back(tokens[i]);
      if (i > 1) followers[{tokens[i - 2], tokens[i - 1]}].push_back(tokens[i]);
    }
  }
  for (const auto& entry : followers) {
    const std::vector<Token>& seen = entry.second;
    next_[entry.first] =
        std::ranges::max(seen, {}, [&](Token token) { return std::ranges::count(seen, token); });
  }
}

std::optional<Phrasebook::Match> Phrasebook::after(std::span<const Token> tokens) const {
  if (tokens.size() > 1) {
    if (const auto found = next_.find({tokens.end()[-2], tokens.back()}); found != next_.end())
      return Match{found->second, 2};
  }
  if (const auto found = next_.find({any_token, tokens.back()}); found != next_.end())
    return Match{found->second, 1};
  return std::nullopt;
}

}  // namespace norma::engine
