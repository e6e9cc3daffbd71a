// -q, as text and as XML. Both are drawn from one outline.

#include <algorithm>

#include "tools/smi/views.h"

namespace rewarp::smi {
namespace {

struct Item {
  std::string label, tag, value;
  std::vector<Item> children;
  std::string_view section;  ///< What -d calls it.
};

using Items = std::vector<Item>;

constexpr std::string_view kProcessTag = "process_info";
constexpr std::string_view kSections[] = {"MEMORY",
                                          "UTILIZATION",
                                          "ECC",
                                          "TEMPERATURE",
                                          "POWER",
                                          "CLOCK",
                                          "COMPUTE",
                                          "PIDS",
                                          "PERFORMANCE",
                                          "SUPPORTED_CLOCKS",
                                          "PAGE_RETIREMENT",
                                          "ACCOUNTING",
                                          "ENCODER_STATS",
                                          "SUPPORTED_GPU_TARGET_TEMP",
                                          "VOLTAGE",
                                          "FBC_STATS",
                                          "ROW_REMAPPER",
                                          "RESET_STATUS",
                                          "GSP_FIRMWARE_VERSION"};

Item group(std::string label, std::string tag, Items children, std::string_view section = "") {
  return {.label = std::move(label), .tag = std::move(tag), .children = std::move(children), .section = section};
}

Item processesItem(const Subject& gpu) {
  Items processes;
  for (const Subject& process : processesOf(gpu)) {
    processes.push_back(group("", std::string(kProcessTag),
                              {{"Process ID", "pid", textOf(process, "pid")},
                               {"Type", "type", "C"},
                               {"Name", "process_name", textOf(process, "process_name")},
                               {"Used GPU Memory", "used_memory", textOf(process, "used_memory")}}));
  }
  return group("Processes", "processes", processes, "PIDS");
}

Items outlineOf(const Subject& gpu) {
  const auto item = [&](const char* label, const char* tag, const char* field, const char* suffix = "") {
    const std::string text = textOf(gpu, field);
    return Item{.label = label, .tag = tag, .value = text == "N/A" ? text : text + suffix};
  };
  const auto inSection = [](std::string_view section, Item each) {
    each.section = section;
    return each;
  };
  const Item link = group("GPU Link Info", "pci_gpu_link_info",
                          {group("PCIe Generation", "pcie_gen",
                                 {item("Max", "max_link_gen", "pcie.link.gen.max"),
                                  item("Current", "current_link_gen", "pcie.link.gen.current")}),
                           group("Link Width", "link_widths",
                                 {item("Max", "max_link_width", "pcie.link.width.max", "x"),
                                  item("Current", "current_link_width", "pcie.link.width.current", "x")})});
  return {
      item("Product Name", "product_name", "name"),
      {"Product Brand", "product_brand", "Unknown"},
      item("Product Architecture", "product_architecture", "architecture"),
      item("Display Active", "display_active", "display_active"),
      item("Persistence Mode", "persistence_mode", "persistence_mode"),
      group("MIG Mode", "mig_mode",
            {item("Current", "current_mig", "mig.mode.current"), item("Pending", "pending_mig", "mig.mode.pending")}),
      item("Serial Number", "serial", "serial"),
      item("GPU UUID", "uuid", "uuid"),
      item("Minor Number", "minor_number", "index"),
      item("VBIOS Version", "vbios_version", "vbios_version"),
      group("PCI", "pci",
            {item("Bus", "pci_bus", "pci.bus"), item("Device", "pci_device", "pci.device"),
             item("Domain", "pci_domain", "pci.domain"), item("Bus Id", "pci_bus_id", "pci.bus_id"), link}),
      item("Fan Speed", "fan_speed", "fan.speed"),
      inSection("PERFORMANCE", item("Performance State", "performance_state", "pstate")),
      group("FB Memory Usage", "fb_memory_usage",
            {item("Total", "total", "memory.total"), item("Reserved", "reserved", "memory.reserved"),
             item("Used", "used", "memory.used"), item("Free", "free", "memory.free")},
            "MEMORY"),
      inSection("COMPUTE", item("Compute Mode", "compute_mode", "compute_mode")),
      group("Utilization", "utilization",
            {item("GPU", "gpu_util", "utilization.gpu"), item("Memory", "memory_util", "utilization.memory"),
             item("Encoder", "encoder_util", "utilization.encoder"),
             item("Decoder", "decoder_util", "utilization.decoder")},
            "UTILIZATION"),
      group("ECC Mode", "ecc_mode",
            {item("Current", "current_ecc", "ecc.mode.current"), item("Pending", "pending_ecc", "ecc.mode.pending")},
            "ECC"),
      group("Temperature", "temperature",
            {item("GPU Current Temp", "gpu_temp", "temperature.gpu", " C"),
             item("Memory Current Temp", "memory_temp", "temperature.memory", " C")},
            "TEMPERATURE"),
      group("GPU Power Readings", "gpu_power_readings",
            {item("Average Power Draw", "average_power_draw", "power.draw.average"),
             item("Instantaneous Power Draw", "instant_power_draw", "power.draw.instant"),
             item("Current Power Limit", "current_power_limit", "enforced.power.limit")},
            "POWER"),
      group("Clocks", "clocks",
            {item("Graphics", "graphics_clock", "clocks.gr"), item("SM", "sm_clock", "clocks.sm"),
             item("Memory", "mem_clock", "clocks.mem")},
            "CLOCK"),
      group("Max Clocks", "max_clocks",
            {item("Graphics", "graphics_clock", "clocks.max.gr"), item("SM", "sm_clock", "clocks.max.sm"),
             item("Memory", "mem_clock", "clocks.max.mem")},
            "CLOCK"),
      processesItem(gpu),
  };
}

std::string line(std::string_view label, std::string_view value, size_t depth = 0) {
  return format("{:<54} : {}\n", std::string(4 * depth, ' ').append(label), value);
}

std::string asText(const Item& item, size_t depth) {
  if (item.children.empty()) return line(item.label, item.value.empty() ? "None" : item.value, depth);
  // A process has no heading: its id stands in that place.
  const bool isProcess = item.tag == kProcessTag;
  std::string text = isProcess ? "" : std::string(4 * depth, ' ') + item.label + "\n";
  for (const Item& child : item.children) text += asText(child, isProcess && text.empty() ? depth : depth + 1);
  return text;
}

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const bool isControl = static_cast<unsigned char>(letter) < ' ';
    const bool isMarkup = letter == '<' || letter == '>' || letter == '&';
    result += isMarkup ? format("&#{};", int{letter}) : std::string(1, isControl ? '?' : letter);
  }
  return result;
}

std::string asXml(const Item& item, size_t depth) {
  const std::string indent(depth, '\t');
  std::string content = item.children.empty() ? escaped(item.value) : "\n";
  for (const Item& child : item.children) content += asXml(child, depth + 1);
  return format("{}<{}>{}{}</{}>\n", indent, item.tag, content, item.children.empty() ? "" : indent, item.tag);
}

}  // namespace

std::string report(const Subjects& gpus, const Words& sections) {
  for (const std::string& section : sections) {
    if (std::ranges::count(kSections, section) == 0) {
      throw Refusal(Refusal::kInvalidArgument, "Failed to parse --display/-d flags");
    }
  }
  std::string text = "\n==============NVSMI LOG==============\n\n" + line("Timestamp", timeNow()) +
                     line("Driver Version", monitor::kDriverRelease) + line("CUDA Version", cudaVersion()) + "\n" +
                     line("Attached GPUs", valueOf(gpus.at(0), "count"));
  for (const Subject& gpu : gpus) {
    text += format("GPU {}\n", gpu.gpu.busId());
    for (const Item& item : outlineOf(gpu)) {
      if (sections.empty() || std::ranges::count(sections, item.section) != 0) text += asText(item, 1);
    }
    text += "\n";
  }
  return text;
}

std::string xmlReport(const Subjects& gpus) {
  std::string text = "<?xml version=\"1.0\" ?>\n<nvidia_smi_log>\n";
  for (const Item& item : Items{{.tag = "timestamp", .value = timeNow()},
                                {.tag = "driver_version", .value = monitor::kDriverRelease},
                                {.tag = "cuda_version", .value = cudaVersion()},
                                {.tag = "attached_gpus", .value = valueOf(gpus.at(0), "count")}}) {
    text += asXml(item, 1);
  }
  for (const Subject& gpu : gpus) {
    text += format("\t<gpu id=\"{}\">\n", gpu.gpu.busId());
    for (const Item& item : outlineOf(gpu)) text += asXml(item, 2);
    text += "\t</gpu>\n";
  }
  return text + "</nvidia_smi_log>\n";
}

}  // namespace rewarp::smi
