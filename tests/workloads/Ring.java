// A JVM that reaches MPI through JNI, with threads that compute, allocate and take null-pointer faults.
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;

public class Ring {
  static native void begin();
  static native void point();
  static native void exercise();
  static native void end();

  static final AtomicBoolean done = new AtomicBoolean();
  static final AtomicLong faults = new AtomicLong();

  static void churn() {
    int[][] kept = new int[64][];
    for (int i = 0; !done.get(); ++i) {
      kept[i % 63] = new int[4096];
      try {
        kept[i % 64][0] = i;
      } catch (NullPointerException expected) {
        faults.incrementAndGet();
      }
      if (i % 256 == 0) java.util.concurrent.locks.LockSupport.parkNanos(1_000_000);
    }
  }

  public static void main(String[] arguments) throws Exception {
    System.load(arguments[0]);
    begin();
    long[] numbers = new java.util.Random(1).longs(1 << 20).toArray();
    Thread[] threads = {new Thread(Ring::churn), new Thread(Ring::churn)};
    for (Thread thread : threads) thread.start();
    for (int round = 0; round < 2; ++round) {
      point();
      System.gc();
      for (long before = faults.get(); faults.get() < before + 100;) Thread.sleep(1);
      exercise();
    }
    done.set(true);
    for (Thread thread : threads) thread.join();
    if (!java.util.Arrays.equals(numbers, new java.util.Random(1).longs(1 << 20).toArray())) System.exit(1);
    end();
  }
}
