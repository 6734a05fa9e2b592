#include "backends/vulkan/driver/api.h"

#include <mutex>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/os/graphics.h"
#include "plan/backend.h"

namespace norma::vulkan {
namespace {

std::mutex complaint_mutex;
std::optional<std::string> first_complaint;

VKAPI_ATTR VkBool32 VKAPI_CALL note_complaint(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                              VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                                              const VkDebugUtilsMessengerCallbackDataEXT* data,
                                              void* /*own*/) {
  const std::scoped_lock lock(complaint_mutex);
  if (!first_complaint) first_complaint = data->pMessage;
  return VK_FALSE;
}

std::string reason_for(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "the device is out of memory";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost, as after a fault, a reset or its removal; load the model again";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "no driver is installed";
    case VK_ERROR_INITIALIZATION_FAILED:
      return "the driver could not start";
    case VK_ERROR_LAYER_NOT_PRESENT:
      return "NORMA_VULKAN_VALIDATE is set, but the validation layers are not installed";
    default:
      return fmt::format("error {}", static_cast<int>(result));
  }
}

void listen_to_layers(const Api& vk) {
  const VkDebugUtilsMessengerCreateInfoEXT info{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity =
          VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = note_complaint};
  VkDebugUtilsMessengerEXT messenger{};
  check(vk.function<PFN_vkCreateDebugUtilsMessengerEXT>("vkCreateDebugUtilsMessengerEXT")(
            vk.instance, &info, nullptr, &messenger),
        "Vulkan", "listen to its layers");
}

void create_instance(Api& vk, bool validates) {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "norma",
                                      .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  std::vector<const char*> extensions;
  const auto list =
      vk.function<PFN_vkEnumerateInstanceExtensionProperties>("vkEnumerateInstanceExtensionProperties");
  if (is_among(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME,
               list_of(VkExtensionProperties{}, list, nullptr))) {
    extensions.push_back(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);  // Or MoltenVK is hidden.
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
  }
  const char* layer = "VK_LAYER_KHRONOS_validation";
  const auto synchronization = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT features{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                         .enabledValidationFeatureCount = 1,
                                         .pEnabledValidationFeatures = &synchronization};
  if (validates) {
    extensions.insert(extensions.end(),
                      {VK_EXT_DEBUG_UTILS_EXTENSION_NAME, VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME});
    info.pNext = &features;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &layer;
  }
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  check(vk.function<PFN_vkCreateInstance>("vkCreateInstance")(&info, nullptr, &vk.instance), "Vulkan",
        "start");
}

Api open_api() {
  Api vk{.GetInstanceProcAddr =
             reinterpret_cast<PFN_vkGetInstanceProcAddr>(os::vulkan_function("vkGetInstanceProcAddr"))};
  if (vk.GetInstanceProcAddr == nullptr) fail("the Vulkan loader is not installed");
  const bool validates = !environment_value("NORMA_VULKAN_VALIDATE").empty();
  create_instance(vk, validates);
  if (validates) listen_to_layers(vk);
  const auto needed = [&](const char* name) {
    const auto function = vk.function<PFN_vkVoidFunction>(name);
    if (function == nullptr) fail("the Vulkan loader is older than 1.2: it has no {}", name);
    return function;
  };
#define NORMA_LOAD(name) vk.name = reinterpret_cast<PFN_vk##name>(needed("vk" #name));
  NORMA_VULKAN_FUNCTIONS(NORMA_LOAD)
#undef NORMA_LOAD
  return vk;
}

}  // namespace

const Api& api() {
  static const Api opened = open_api();  // It is never destroyed, as drivers may be gone by then.
  return opened;
}

void check(VkResult result, std::string_view device, std::string_view action) {
  if (result == VK_SUCCESS) return;
  const std::string message = fmt::format("{} could not {}: {}", device, action, reason_for(result));
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    throw plan::OutOfMemory(message);
  throw Error(message);
}

std::optional<std::string> take_complaint() {
  const std::scoped_lock lock(complaint_mutex);
  return std::exchange(first_complaint, std::nullopt);
}

bool is_among(std::string_view name, const std::vector<VkExtensionProperties>& extensions) {
  return std::ranges::any_of(extensions,
                             [&](const VkExtensionProperties& each) { return name == each.extensionName; });
}

}  // namespace norma::vulkan
