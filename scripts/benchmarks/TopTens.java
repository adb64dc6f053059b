import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.CompressionType;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

/**
 * The rival of the throughput benchmark: sessions and the three pair counts in RocksDB, exactly once, and each item's
 * ten most co-purchased items as its list. It has no window, catalog, checks or model, and needs events keyed by session.
 *
 * <p>Arguments: the broker's address and a state folder.
 */
public class TopTens {
    static final int MAX_VIEWED = 25, MAX_BOUGHT = 100, LIST_LENGTH = 10;
    static final int CO_PURCHASE = 1, CO_VIEW = 2, AFTER_VIEW = 4;
    static final long NOT_VIEWED = Long.MAX_VALUE, NOT_BOUGHT = Long.MIN_VALUE, REFUNDED = Long.MAX_VALUE;
    static final byte[] NOTHING = {};
    static final JsonFactory JSON = new JsonFactory();

    /** An item id and two numbers. Sessions, changes and top tens are all runs of these. */
    static final class Row {
        final byte[] item;
        long first, second;

        Row(byte[] item, long first, long second) {
            this.item = item;
            this.first = first;
            this.second = second;
        }

        static List<Row> read(byte[] bytes) {
            List<Row> rows = new ArrayList<>();
            ByteBuffer in = ByteBuffer.wrap(bytes == null ? NOTHING : bytes);
            while (in.hasRemaining()) {
                byte[] item = new byte[in.getShort()];
                in.get(item);
                rows.add(new Row(item, in.getLong(), in.getLong()));
            }
            return rows;
        }

        static byte[] write(List<Row> rows) {
            int size = 0;
            for (Row row : rows) size += row.item.length + 18;
            ByteBuffer out = ByteBuffer.allocate(size);
            for (Row row : rows) out.putShort((short) row.item.length).put(row.item).putLong(row.first).putLong(row.second);
            return out.array();
        }

        static Row of(byte[] item, List<Row> rows, long first, long second) {
            for (Row row : rows) if (Arrays.equals(row.item, item)) return row;
            rows.add(new Row(item, first, second));
            return rows.get(rows.size() - 1);
        }
    }

    /** A session's rows hold the first view and the last purchase. New items go last, so places never change. */
    static byte[] withEvent(Bytes key, byte[] json, byte[] session) {
        String kind = "", item = null, time = null;
        double quantity = 1;
        try (JsonParser in = JSON.createParser(json)) {
            in.nextToken();
            for (String field = in.nextFieldName(); field != null; field = in.nextFieldName()) {
                if (in.nextToken() == JsonToken.VALUE_NULL) continue;
                switch (field) {
                    case "event" -> kind = in.getText();
                    case "item_id" -> item = in.getText();
                    case "timestamp" -> time = in.getText();
                    case "quantity" -> quantity = in.getDoubleValue();
                    default -> in.skipChildren();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        if (item == null || kind.equals("cart")) return session;
        List<Row> rows = Row.read(session);
        Row row = Row.of(item.getBytes(StandardCharsets.UTF_8), rows, NOT_VIEWED, NOT_BOUGHT);
        long moment = Instant.parse(time).toEpochMilli();
        if (kind.equals("view")) row.first = Math.min(row.first, moment);
        else if (kind.equals("refund")) row.second = REFUNDED;
        else if (quantity > 0) row.second = Math.max(row.second, moment);
        return Row.write(rows);
    }

    static final class Session {
        final List<Row> rows;
        final boolean viewsCount, purchasesCount;

        Session(byte[] bytes) {
            rows = Row.read(bytes);
            viewsCount = rows.stream().filter(row -> row.first != NOT_VIEWED).count() <= MAX_VIEWED;
            purchasesCount = rows.stream().filter(Session::isBought).count() <= MAX_BOUGHT;
        }

        static boolean isBought(Row row) {
            return row.second != NOT_BOUGHT && row.second != REFUNDED;
        }

        int relations(int source, int target) {
            if (source == target || Math.max(source, target) >= rows.size()) return 0;
            Row a = rows.get(source), b = rows.get(target);
            int found = viewsCount && a.first != NOT_VIEWED && b.first != NOT_VIEWED ? CO_VIEW : 0;
            if (!purchasesCount || !isBought(b)) return found;
            if (isBought(a)) return found | CO_PURCHASE;
            return viewsCount && a.first <= b.second ? found | AFTER_VIEW : found;
        }
    }

    /** Sends each source item one message: its targets, with their relations before and after. */
    static final class Changes extends ContextualProcessor<Bytes, byte[], Bytes, byte[]> {
        @Override
        public void process(Record<Bytes, byte[]> record) {
            KeyValueStore<Bytes, byte[]> counted = context().getStateStore("counted");
            Session before = new Session(counted.get(record.key())), after = new Session(record.value());
            counted.put(record.key(), record.value());
            for (int source = 0; source < after.rows.size(); source++) {
                List<Row> changes = new ArrayList<>();
                for (int target = 0; target < after.rows.size(); target++) {
                    int old = before.relations(source, target), now = after.relations(source, target);
                    if (old != now) changes.add(new Row(after.rows.get(target).item, old, now));
                }
                Bytes key = Bytes.wrap(after.rows.get(source).item);
                if (!changes.isEmpty()) context().forward(record.withKey(key).withValue(Row.write(changes)));
            }
        }
    }

    /** Adds up the changes, and passes on only the co-purchase counts that have moved. */
    static final class Counts extends ContextualProcessor<Bytes, byte[], Bytes, byte[]> {
        @Override
        public void process(Record<Bytes, byte[]> record) {
            KeyValueStore<Bytes, byte[]> counts = context().getStateStore("counts"), tops = context().getStateStore("tops");
            byte[] source = record.key().get();
            List<Row> top = null, before = null;
            for (Row change : Row.read(record.value())) {
                byte[] pair = Arrays.copyOf(source, source.length + 1 + change.item.length);
                System.arraycopy(change.item, 0, pair, source.length + 1, change.item.length);
                byte[] old = counts.get(Bytes.wrap(pair));
                ByteBuffer sums = ByteBuffer.wrap(old == null ? new byte[12] : old.clone());
                for (int bit = 0; bit < 3; bit++) {
                    sums.putInt(4 * bit, sums.getInt(4 * bit) + (int) ((change.second >> bit & 1) - (change.first >> bit & 1)));
                }
                counts.put(Bytes.wrap(pair), sums.array());
                if (((change.first ^ change.second) & CO_PURCHASE) != 0) {
                    if (top == null) before = List.copyOf(top = Row.read(tops.get(record.key())));
                    Row.of(change.item, top, 0, 0).first = sums.getInt(0);
                }
            }
            if (top == null) return;
            top.sort((a, b) -> Long.compare(b.first, a.first));
            top = top.subList(0, Math.min(top.size(), LIST_LENGTH));
            tops.put(record.key(), Row.write(top));
            if (!top.equals(before)) context().forward(record.withValue(Row.write(top)));
        }
    }

    static byte[] asJson(Bytes item, byte[] top) {
        ByteArrayOutputStream text = new ByteArrayOutputStream();
        try (JsonGenerator out = JSON.createGenerator(text)) {
            out.writeStartObject();
            out.writeStringField("item_id", new String(item.get(), StandardCharsets.UTF_8));
            out.writeArrayFieldStart("complements");
            for (Row entry : Row.read(top)) {
                out.writeStartObject();
                out.writeStringField("item_id", new String(entry.item, StandardCharsets.UTF_8));
                out.writeNumberField("score", entry.first);
                out.writeEndObject();
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return text.toByteArray(); // closing has ended the array and the object
    }

    public static final class RoomyRocks implements RocksDBConfigSetter {
        static final Cache SHARED = new LRUCache(1L << 30);

        @Override
        public void setConfig(String store, Options options, Map<String, Object> settings) {
            BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
            options.setTableFormatConfig(table.setBlockCache(SHARED)).setCompressionType(CompressionType.NO_COMPRESSION);
            // Most pairs are new, and this filter says so without a search of the memtable.
            options.setMemtableWholeKeyFiltering(true).setMemtablePrefixBloomSizeRatio(0.05);
        }

        @Override
        public void close(String store, Options options) {}
    }

    static StoreBuilder<KeyValueStore<Bytes, byte[]>> store(String name) {
        return Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore(name), Serdes.Bytes(), Serdes.ByteArray());
    }

    public static void main(String[] arguments) {
        StreamsBuilder builder = new StreamsBuilder();
        builder.addStateStore(store("counted")).addStateStore(store("counts")).addStateStore(store("tops").withCachingEnabled());
        // A table's record cache holds its updates back until a commit, so a whole basket is counted in one go.
        builder.<Bytes, byte[]>stream("pcompanion.clicks")
            .groupByKey()
            .aggregate(() -> NOTHING, TopTens::withEvent, Materialized.<Bytes, byte[], KeyValueStore<Bytes, byte[]>>as("sessions"))
            .toStream()
            .process(Changes::new, "counted")
            .repartition()
            .process(Counts::new, "counts", "tops")
            .mapValues(TopTens::asJson)
            .to("pcompanion.recommendations");

        Properties settings = new Properties();
        settings.putAll(Map.of(
            "application.id", "top-tens",
            "bootstrap.servers", arguments[0],
            "state.dir", arguments[1],
            "default.key.serde", Serdes.BytesSerde.class,
            "default.value.serde", Serdes.ByteArraySerde.class,
            "processing.guarantee", "exactly_once_v2",
            "num.stream.threads", Math.min(Runtime.getRuntime().availableProcessors(), 8),
            "commit.interval.ms", 1000, // lists are to be fresh within about a second
            "statestore.cache.max.bytes", 256L << 20,
            "rocksdb.config.setter", RoomyRocks.class));
        settings.putAll(Map.of(
            "producer.batch.size", 512 << 10,
            "producer.buffer.memory", 128L << 20,
            "producer.compression.type", "lz4",
            "producer.transaction.timeout.ms", 120_000));
        new KafkaStreams(builder.build(), settings).start();
    }
}
