#include "job.h"

namespace {

class OpenMp : public bench::Backend {
 public:
  void load(bench::Job& job) override { job_ = &job; }
  void run() override { job_->openmp(*job_); }
  void fetchResult() override {}

 private:
  bench::Job* job_ = nullptr;
};

}  // namespace

int main(int count, char** words) {
  OpenMp backend;
  return bench::runBenchmarks(backend, count, words);
}
