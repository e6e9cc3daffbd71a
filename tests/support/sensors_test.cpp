#include "support/sensors.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "support/file.h"

namespace rewarp {
namespace {

/// The files have the forms that the kernel's documentation gives.
class Sensors : public testing::Test {
 protected:
  void write(const std::string& path, std::string_view content) {
    std::filesystem::create_directories(folderOf(root_.path() + path));
    writeFileAtomically(root_.path() + path, content);
  }

  Reading radeon(Sensor sensor) const { return readRadeonSensor(sensor, "0000:03:00.0", root_.path()); }
  Reading host(Sensor sensor) const { return readHostSensor(sensor, root_.path()); }

  const std::string card_ = "/sys/bus/pci/devices/0000:03:00.0/";
  TemporaryFolder root_;
};

TEST_F(Sensors, OfARadeon) {
  write(card_ + "gpu_busy_percent", "37\n");
  EXPECT_EQ(radeon(Sensor::BusyPercent), std::nullopt);
  write(card_ + "vendor", "0x1002\n");
  write(card_ + "hwmon/hwmon4/temp1_input", "54000\n");
  write(card_ + "hwmon/hwmon4/power1_input", "31250000\n");
  write(card_ + "hwmon/hwmon4/pwm1", "51\n");
  write(card_ + "hwmon/hwmon4/freq2_input", "96000000\n");
  write(card_ + "pp_dpm_mclk", "0: 96Mhz *\n1: 456Mhz\n2: 1249Mhz\n");
  write(card_ + "current_link_speed", "2.5 GT/s PCIe\n");
  write(card_ + "max_link_speed", "16.0 GT/s PCIe\n");
  EXPECT_EQ(radeon(Sensor::BusyPercent), 37);
  EXPECT_EQ(radeon(Sensor::Celsius), 54);
  EXPECT_EQ(radeon(Sensor::Milliwatts), 31250);
  EXPECT_EQ(radeon(Sensor::FanPercent), 20);
  EXPECT_EQ(radeon(Sensor::MemoryMegahertz), 96);
  EXPECT_EQ(radeon(Sensor::MostMemoryMegahertz), 1249);
  EXPECT_EQ(radeon(Sensor::LinkGeneration), 1);
  EXPECT_EQ(radeon(Sensor::MostLinkGeneration), 4);
  EXPECT_EQ(radeon(Sensor::MostMilliwatts), std::nullopt);
}

TEST_F(Sensors, OfAProcessOnARadeon) {
  write("/sys/class/kfd/kfd/topology/nodes/1/properties", "simd_count 192\nlocation_id 768\ndomain 0\n");
  write("/sys/class/kfd/kfd/topology/nodes/1/gpu_id", "45211\n");
  write("/sys/class/kfd/kfd/proc/77/vram_45211", "2097152\n");
  EXPECT_EQ(radeonBytesOf(77, "0000:03:00.0", root_.path()), 2097152);
  EXPECT_EQ(radeonBytesOf(77, "0000:04:00.0", root_.path()), std::nullopt);
}

TEST_F(Sensors, OfTheHost) {
  write("/proc/meminfo", "MemTotal:  1000 kB\nMemFree:  100 kB\nMemAvailable:  600 kB\n");
  write("/proc/cpuinfo", "processor\t: 0\ncpu MHz\t\t: 2445.406\n");
  write("/proc/stat", "cpu  10 1 5 80 4 0 0 0 3 0\n");
  write("/sys/class/hwmon/hwmon0/name", "nvme\n");
  write("/sys/class/hwmon/hwmon0/temp1_input", "30000\n");
  EXPECT_EQ(host(Sensor::Celsius), std::nullopt);
  write("/sys/class/hwmon/hwmon1/name", "k10temp\n");
  write("/sys/class/hwmon/hwmon1/temp1_input", "61875\n");
  EXPECT_EQ(host(Sensor::Celsius), 62);
  EXPECT_EQ(host(Sensor::UsedBytes), 400 << 10);
  EXPECT_EQ(host(Sensor::Megahertz), 2445);
  EXPECT_EQ(processorTime(root_.path()).idle, 84);
  EXPECT_EQ(processorTime(root_.path()).total, 100);
}

}  // namespace
}  // namespace rewarp
