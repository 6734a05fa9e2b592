#include <fmt/ranges.h>

#include <algorithm>

#include "api/json/reading.h"
#include "base/ascii.h"
#include "base/os/terminal.h"
#include "base/printable.h"
#include "cli/commands/commands.h"
#include "cli/flags/chat_flags.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/mpi_flags.h"
#include "cli/flags/output_flags.h"
#include "cli/flags/sampling_flags.h"
#include "cli/flags/tower_flags.h"
#include "cli/io/console.h"
#include "cli/io/input.h"
#include "cli/io/line_editor.h"
#include "cli/io/reply_printer.h"

namespace norma::cli {
namespace {

/// Enough for the end of the last prompt and of its reply, which are all that a next turn can use.
constexpr int prefixes_of_a_conversation = 3;

class PromptFlags {
 public:
  PromptFlags(Flags& flags, const OutputFlags& output) : flags_(flags), output_(output) {
    flags.option("PROMPT", words_, "The text to answer, taken as it is");
    flags.unlimited();
    flags.heading("Prompt");
    flags.option("-p,--prompt", prompt_, "The text to answer or continue");
    flags.single();
    flags.option("-f,--file", prompt_file_, "The same, from a file");
    flags.single();
    flags.option("-sys,--system-prompt", system_, "The instructions that start a conversation");
    flags.single();
    flags.option("-sysf,--system-prompt-file", system_file_, "The same, from a file");
    flags.single();
    flags.option(
        "--image", "FILE", [this](const std::string& path) { images.push_back(Image::from_file(path)); },
        "A picture to go before the first message; give it again for more");
    flags.flag("-cnv,--conversation", converses, "Go on after the first reply. Each piped line is a turn");
    flags.flag("-no-cnv,--no-conversation", is_raw, "Continue the text as it is, with no chat template");
    flags.flag("-st,--single-turn", is_single_turn, "Stop after one reply");
    flags.flag("-i,-if,--interactive-first,--interactive", interacts,
               "-cnv, for a model with a chat template");
    flags.flag("--display-prompt", displays_prompt, "Print a text before continuing it, as by default");
    flags.flag("--no-display-prompt", displays_prompt, "Do not print it", false);
  }

  std::optional<std::string> prompt() const {
    if (!words_.empty()) {
      if (flags_.given("-p") || flags_.given("-f"))
        fail("unknown argument '{}', as -p or -f gives the prompt", printable(words_[0]));
      return checked_utf8(fmt::to_string(fmt::join(words_, " ")), "the prompt");
    }
    std::optional<std::string> text = text_from("-p", prompt_, "-f", prompt_file_);
    if (flags_.given("-f") && text == "") fail("'{}' is empty", printable(prompt_file_));
    return text;
  }

  std::optional<std::string> system() const { return text_from("-sys", system_, "-sysf", system_file_); }

  std::vector<Image> images;
  bool converses = false;
  bool interacts = false;
  bool is_raw = false;
  bool is_single_turn = false;
  bool displays_prompt = true;

 private:
  std::optional<std::string> text_from(std::string_view text_flag, const std::string& text,
                                       std::string_view file_flag, const std::string& path) const {
    if (flags_.given(text_flag) && flags_.given(file_flag))
      fail("give {} or {}, not both", text_flag, file_flag);
    if (flags_.given(file_flag)) return read_prompt(path);
    if (!flags_.given(text_flag)) return std::nullopt;
    return checked_utf8(output_.as_meant(text), text_flag);
  }

  const Flags& flags_;
  const OutputFlags& output_;
  std::vector<std::string> words_;
  std::string prompt_;
  std::string prompt_file_;
  std::string system_;
  std::string system_file_;
};

/// All of the command's flags.
struct RunFlags {
  explicit RunFlags(Flags& flags)
      : source(flags),
        generator(flags),
        mpi(flags),
        tower(flags),
        output(flags),
        text(flags, output),
        chat(flags),
        sampling(flags),
        all(flags) {}

  /// Nobody waits for the model of a conversation until they have typed.
  Model load(const hub::LocalModel& model, bool is_awaited) const {
    ModelOptions options = generator.model_options();
    tower.apply_to(options, source);
    options.draft_model = generator.draft_path(source);
    model.add_companions(options);
    options.task = Task::Generate;
    options.sequences = 1;
    options.repack_gradually = is_awaited;
    options.cached_prefixes = prefixes_of_a_conversation;
    options.cache_bytes = UINT64_MAX;
    options.chat_template = chat.template_source;
    return source.load(model.path, options);
  }

  GenerateOptions generate_options() const {
    GenerateOptions options = output.options();
    options.sampling = sampling.options();
    options.constraint = sampling.constraint();
    options.reasoning_budget = chat.reasoning_budget();
    return options;
  }

  /// Those of a recipe's parameters that no flag overrides.
  Json parameters_of(const hub::Recipe& recipe) const {
    constexpr Named<std::string_view> other_names[] = {{"num_predict", "-n"},
                                                       {"num_ctx", "-c"},
                                                       {"stop", "-r"},
                                                       {"typical_p", "--typical-p"},
                                                       {"mirostat_tau", "--mirostat-ent"},
                                                       {"mirostat_eta", "--mirostat-lr"}};
    const Json parameters = recipe.parameters.empty() ? Object() : Json::parse(recipe.parameters);
    Object left = *parameters.object();
    std::erase_if(left, [&](const Member& parameter) {
      std::string flag = "--" + parameter.key;
      std::ranges::replace(flag, '_', '-');
      for (const auto& [key, other] : other_names) flag = key == parameter.key ? other : flag;
      return all.given(flag);
    });
    return left;
  }

  ModelSource source;
  GeneratorFlags generator;
  MpiFlags mpi;
  TowerFlags tower;
  OutputFlags output;
  PromptFlags text;
  ChatFlags chat;
  SamplingFlags sampling;
  const Flags& all;
};

/// Says what was chosen once the first request has been accepted, so that a refusal is the only line.
class Runner {
 public:
  Runner(const RunFlags& flags, const hub::LocalModel& model, bool is_awaited)
      : options_(flags.generate_options()), model_(flags.load(model, is_awaited)) {
    const Json parameters = flags.parameters_of(model.recipe);
    read_ollama_options(model_, Field(parameters, model.name + ".parameters"), options_);
    recommendation_ = describe_defaults(model_.sampling(options_.sampling));
  }

  /// Whether the prompt leaves this share of the context for a reply, or else all that -n allows.
  bool has_room(const Prompt& prompt, double share) const {
    const PreparedPrompt prepared = model_.prepare(prompt, options_);
    const int room = std::min(int(share * prepared.context), options_.max_tokens.value_or(prepared.context));
    return std::ssize(prepared.tokens) + room <= prepared.most_tokens;
  }

  const Model& model() const { return model_; }

  void introduce() {
    if (std::exchange(is_introduced_, true)) return;
    report(describe(model_.info()));
    if (!recommendation_.empty()) report(recommendation_);
  }

  Stream start(const Prompt& prompt) {
    Stream stream = model_.stream(prompt, options_);
    introduce();
    return stream;
  }

 private:
  GenerateOptions options_;
  Model model_;
  std::string recommendation_;
  bool is_introduced_ = false;
};

class Conversation {
 public:
  Conversation(Runner& runner, const RunFlags& flags, const hub::Recipe& recipe)
      : runner_(runner),
        separates_reasoning_(flags.chat.separates_reasoning),
        history_(flags.chat.request()) {
    for (const Image& image : flags.text.images) attach(image);
    runner.model().chat_template();  // A bad one is refused before anything is typed.
    const std::optional<std::string> system = flags.text.system();
    if (system || !recipe.system.empty())
      history_.messages.push_back({"system", system.value_or(recipe.system)});
    opening_ = history_.messages.size();
  }

  /// After an Error, the history is as it was.
  void answer(const std::string& message) {
    chat::Request next = history_;
    next.messages.push_back({.role = "user", .content = message, .images = std::exchange(images_, {})});
    make_room(next);
    next.messages.push_back(print_reply(runner_.start(next), separates_reasoning_));
    history_ = std::move(next);
  }

  bool reads_images() const { return !runner_.model().info().image_tower.empty(); }

  /// It goes before the next message. An Error if the model reads no images.
  void attach(const Image& image) {
    runner_.model().render({{{.role = "user", .content = "", .images = {{image}}}}});
    images_.push_back({image});
  }

  /// Attaches the file that a line "/image FILE" names. False for any other line.
  bool takes_as_command(std::string_view line) {
    constexpr std::string_view command = "/image ";
    if (!line.starts_with(command)) return false;
    const Image image = Image::from_file(typed_path(line.substr(command.size())));
    attach(image);
    report(fmt::format("The next message has an image of {} by {} pixels.", image.width(), image.height()));
    return true;
  }

  void clear() {
    history_.messages.resize(opening_);
    images_.clear();
  }

 private:
  /// The turns go for good, so that the next ones extend this prompt and need not be computed again.
  void make_room(chat::Request& next) const {
    if (runner_.has_room(next, 1.0 / 8)) return;
    chat::Request shorter = next;
    std::vector<chat::Message>& messages = shorter.messages;
    const auto first = static_cast<ptrdiff_t>(opening_);
    int dropped = 0;
    for (; messages.size() > opening_ + 1 && !runner_.has_room(shorter, 1.0 / 3); ++dropped)
      messages.erase(messages.begin() + first, messages.begin() + first + 2);
    if (dropped == 0 || !runner_.has_room(shorter, 0)) return;
    report_notice(fmt::format("the context is full, so the model no longer sees the {}",
                              dropped == 1 ? "oldest turn" : fmt::format("{} oldest turns", dropped)));
    next = std::move(shorter);
  }

  Runner& runner_;
  bool separates_reasoning_;
  chat::Request history_;
  size_t opening_;
  std::vector<chat::Attachment> images_;
};

/// The prompt that the flags give, and after a blank line any that is piped.
std::string with_piped_text(const std::optional<std::string>& given) {
  if (!given) {
    std::string piped = read_prompt("-");
    if (piped.empty()) fail("there is no prompt: give one with -p or -f, or on standard input");
    return piped;
  }
  if (!input_is_readable()) return *given;
  const std::string piped = read_prompt("-");
  return *given + (given->empty() || piped.empty() ? "" : "\n\n") + piped;
}

/// A decoder that has an encoder starts a text of its own.
bool replies_apart(const Model& model) {
  return model.metadata().find(model.info().architecture + ".decoder_start_token_id").has_value();
}

void continue_text(Runner& runner, const std::string& prompt, bool displays_prompt) {
  Stream stream = runner.start(prompt);
  if (displays_prompt) write_answer(prompt);
  print_reply(std::move(stream), false);
}

constexpr std::string_view terminal_help =
    "/image FILE  Add a picture to your next message\n"
    "/clear       Start again\n"
    "/bye, /exit  Leave, as Ctrl-D does\n"
    "/help, /?    Show this\n"
    "Ctrl-C stops a reply. To send a message that starts like a command, put a space before it.\n";

/// Such as "/set", but not "/usr/bin" or "// note".
bool is_command(std::string_view message) {
  const std::string word = in_lower_case(message.substr(0, message.find_first_of(" \t\n")));
  return word.starts_with('/') &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_?", 1) == word.npos;
}

/// False if the command is to leave.
bool obey(std::string_view line, Conversation& conversation) try {
  const std::string_view command = line.substr(0, line.find_last_not_of(" \t") + 1);
  if (command == "/bye" || command == "/exit") return false;
  if (command == "/clear") {
    conversation.clear();
  } else if (command == "/help" || command == "/?") {
    report(terminal_help);
  } else if (command == "/image") {
    fail("/image needs the name of a file after it");
  } else if (!conversation.takes_as_command(line)) {
    fail("there is no command '{}'; /help lists them", printable(command));
  }
  return true;
} catch (const Error& error) {
  report_notice(error.what());
  return true;
}

void converse_on_terminal(Conversation& conversation, bool is_single_turn) {
  if (conversation.reads_images()) report("/image FILE adds a picture to your next message.");
  report("Ctrl-C stops a reply, /help lists the commands, and Ctrl-D or /bye leaves.\n");
  LineEditor editor;
  while (const std::optional<std::string> message = editor.read()) {
    if (is_command(*message) && !obey(*message, conversation)) return;
    if (is_command(*message) || message->empty()) continue;
    if (is_single_turn) return conversation.answer(*message);
    try {
      conversation.answer(*message);
    } catch (const ContextExceeded& error) {
      report_notice(error.what());
    } catch (const FieldError& error) {
      if (error.field != "images") throw;
      report_notice(error.what());
    }
    report("");
  }
}

void converse_with_pipe(Conversation& conversation) {
  while (const std::optional<std::string> line = read_line()) {
    if (!line->empty() && !conversation.takes_as_command(*line)) conversation.answer(*line);
  }
}

}  // namespace

void run_model_command(Flags& command_flags) {
  RunFlags flags(command_flags);
  command_flags.parse();
  const PromptFlags& text = flags.text;
  if (text.converses && text.is_raw) fail("give -cnv or -no-cnv, not both");
  const auto job = flags.mpi.join(flags.source, flags.generator.options());

  const bool has_terminal = os::is_terminal(os::standard_input);
  const bool goes_on = (text.converses || text.interacts) && !text.is_single_turn;
  std::optional<std::string> prompt = text.prompt();
  const hub::LocalModel model =
      flags.source.model({flags.tower.wanted(!text.images.empty()), flags.generator.wants_draft_head()});
  Runner runner(flags, model, prompt || !has_terminal);
  if (!has_terminal && !goes_on) prompt = with_piped_text(prompt);

  const bool asks_for_chat =
      text.converses || !text.images.empty() || command_flags.given("-sys") || command_flags.given("-sysf");
  if (text.is_raw || !(asks_for_chat || runner.model().info().has_chat_template)) {
    if (text.interacts) fail("-i needs a chat template, so give --chat-template, and leave out -no-cnv");
    if (text.system()) fail("a system prompt needs a chat template, which -no-cnv turns off");
    if (!text.images.empty()) fail("an image needs a chat template, which -no-cnv turns off");
    if (!prompt) fail("with no chat template there must be a text to continue: give one with -p or -f");
    const bool may_display = command_flags.given("--display-prompt") || !replies_apart(runner.model());
    return continue_text(runner, *prompt, may_display && text.displays_prompt);
  }

  Conversation conversation(runner, flags, model.recipe);
  if (prompt && !goes_on) return conversation.answer(*prompt);
  std::optional<InterruptCatcher> catcher;
  if (has_terminal) catcher.emplace();
  if (prompt) conversation.answer(*prompt);
  if (!has_terminal) return converse_with_pipe(conversation);
  runner.introduce();
  converse_on_terminal(conversation, text.is_single_turn);
}

}  // namespace norma::cli
