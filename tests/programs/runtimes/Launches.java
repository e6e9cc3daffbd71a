// Launches kernels while other threads allocate, and take the faults by which a JVM finds null and a full stack.
public class Launches {
  static native int launch(int times);
  static native int launchBadly();

  static volatile Object kept;

  static int recurse(int depth) { return recurse(depth + 1) + 1; }

  static void keepBusy() {
    int[][] arrays = new int[2][];
    for (int round = 0;; ++round) {
      kept = arrays[0] = new int[1000];
      try {
        arrays[0][0] = round % 10000 == 0 ? recurse(0) : arrays[round % 2].length;
      } catch (NullPointerException | StackOverflowError expected) {
        kept = expected;
      }
    }
  }

  public static void main(String[] arguments) {
    System.loadLibrary("launches");
    for (int i = 0; i < 2; ++i) {
      Thread thread = new Thread(Launches::keepBusy);
      thread.setDaemon(true);
      thread.start();
    }
    int launched = 0;
    for (int batch = 0; batch < 1000; ++batch) launched += launch(1000);
    System.out.println(launched + " launches, then error " + launchBadly());
  }
}
