"""The Kafka engine: Faust agents with RocksDB tables, and one Kafka transaction per batch."""
