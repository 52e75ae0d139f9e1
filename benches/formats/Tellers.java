import java.util.TreeMap;
import java.util.concurrent.locks.LockSupport;
import jdk.jfr.Event;

/** Threads that compute, allocate, contend and park, for Flight Recorder to watch. */
public class Tellers {
    static class Transfer extends Event {
        String account;
        long amount;
    }

    static final TreeMap<Integer, byte[]> ledger = new TreeMap<>();

    static void post(int depth, int number) {
        if (depth > 0) {
            post(depth - 1, number);
            return;
        }
        Transfer transfer = new Transfer();
        transfer.begin();
        synchronized (ledger) {
            ledger.put(number % 5000, new byte[2000]);
        }
        transfer.account = "account " + number % 100;
        transfer.amount = number;
        transfer.commit();
        if (number % 50 == 0) {
            LockSupport.parkNanos(1000);
        }
    }

    public static void main(String[] arguments) {
        int transfers = Integer.parseInt(arguments[0]);
        for (int teller = 0; teller < 4; teller++) {
            new Thread(() -> {
                for (int number = 0; number < transfers / 4; number++) {
                    post(number % 8, number);
                }
            }, "teller-" + teller).start();
        }
    }
}
