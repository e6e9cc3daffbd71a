#include "tools/smi/views.h"

namespace rewarp::smi {
namespace {

constexpr const char* kBorder =
    "+-----------------------------------------------------------------------------------------+\n";
constexpr const char* kRule =
    "+-----------------------------------------+------------------------+----------------------+\n";
constexpr const char* kGpuHeading =
    "| GPU  Name                 Persistence-M | Bus-Id          Disp.A | Volatile Uncorr. ECC |\n"
    "| Fan  Temp   Perf          Pwr:Usage/Cap |           Memory-Usage | GPU-Util  Compute M. |\n"
    "|                                         |                        |               MIG M. |\n"
    "|=========================================+========================+======================|\n";
constexpr const char* kProcessHeading =
    "| Processes:                                                                              |\n"
    "|  GPU   GI   CI              PID   Type   Process name                        GPU Memory |\n"
    "|        ID   ID                                                               Usage      |\n"
    "|=========================================================================================|\n";

/// A whole number that touches its unit, as in "41C".
std::string cell(const Subject& subject, std::string_view name, std::string_view unit) {
  const std::string value = valueOf(subject, name);
  return value == "N/A" ? value : format("{}{}", value.substr(0, value.find('.')), unit);
}

std::string rowsOf(const Subject& gpu) {
  constexpr size_t kNameWidth = 27;
  std::string name = valueOf(gpu, "name");
  if (name.size() > kNameWidth) name = name.substr(0, kNameWidth - 3) + "...";
  return format("| {:>3}  {:<27}   Off  |   {} Off |                  N/A |\n", gpu.gpu.index(), name,
                gpu.gpu.busId()) +
         format("|{:>4}  {:>4}    P0          {:>6} / {:>5} | {:>10} / {:>9} | {:>7}      Default |\n",
                cell(gpu, "fan.speed", "%"), cell(gpu, "temperature.gpu", "C"), cell(gpu, "power.draw", "W"),
                cell(gpu, "power.limit", "W"), cell(gpu, "memory.used", "MiB"), cell(gpu, "memory.total", "MiB"),
                cell(gpu, "utilization.gpu", "%")) +
         "|                                         |                        |                  N/A |\n";
}

std::string rowOf(const Subject& process) {
  constexpr size_t kNameWidth = 36;
  std::string name = valueOf(process, "process_name");
  if (name.size() > kNameWidth) name = "..." + name.substr(name.size() - kNameWidth + 3);
  return format("| {:>4}   N/A  N/A {:>15}      C   {:<36} {:>9} |\n", process.gpu.index(), process.process.id, name,
                cell(process, "used_memory", "MiB"));
}

}  // namespace

std::string table(const Subjects& gpus) {
  std::string text =
      format("{}       \n{}| NVIDIA-SMI {:<22} Driver Version: {:<14} CUDA Version: {:<8} |\n{}{}", timeNow(), kBorder,
             monitor::kDriverRelease, monitor::kDriverRelease, cudaVersion(), kRule, kGpuHeading);
  std::string processes;
  for (const Subject& gpu : gpus) {
    text += rowsOf(gpu) + kRule;
    for (const Subject& process : processesOf(gpu)) processes += rowOf(process);
  }
  if (processes.empty()) processes = format("|  {:<87}|\n", "No running processes found");
  return format("{}\n{}{}{}{}", text, kBorder, kProcessHeading, processes, kBorder);
}

std::string list(const Subjects& gpus) {
  std::string text;
  for (const Subject& gpu : gpus) {
    text += format("GPU {}: {} (UUID: {})\n", gpu.gpu.index(), valueOf(gpu, "name"), valueOf(gpu, "uuid"));
  }
  return text;
}

std::string csv(const Subjects& rows, std::span<const Field> known, const Words& names, CsvOptions options) {
  std::vector<Field> fields;
  for (const std::string& name : names) {
    const std::optional<Field> field = findField(known, name);
    if (!field) throw Refusal(Refusal::kInvalidArgument, format("Field \"{}\" is not a valid field to query.\n", name));
    fields.push_back(*field);
  }
  std::string text;
  const auto addLine = [&](const auto& cellOf) {
    for (const Field& field : fields) text += cellOf(field) + (&field == &fields.back() ? "\n" : ", ");
  };
  if (options.header) {
    addLine([](const Field& field) {
      return field.unit.empty() ? std::string(field.name) : format("{} [{}]", field.name, field.unit);
    });
  }
  for (const Subject& row : rows) {
    addLine([&](const Field& field) {
      const Value value = field.read(row);
      return value && options.units && !field.unit.empty() ? format("{} {}", *value, field.unit)
                                                           : value.value_or("[N/A]");
    });
  }
  return text;
}

}  // namespace rewarp::smi
