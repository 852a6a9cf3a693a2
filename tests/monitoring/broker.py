"""A real Apache Kafka broker: one KRaft node on loopback, from Maven's jars."""

import shutil
import socket
import subprocess
import time
from pathlib import Path

POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>runscore</groupId><artifactId>broker</artifactId><version>1</version>
<dependencies><dependency>{}</dependency></dependencies></project>"""
KAFKA = """
<groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>4.4.0</version>"""
PASSWORD = "only-for-tests"
SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
listeners=PLAINTEXT://127.0.0.1:{port},SASL_SSL://127.0.0.1:{secure},CONTROLLER://127.0.0.1:{controller}
advertised.listeners=PLAINTEXT://127.0.0.1:{port},SASL_SSL://127.0.0.1:{secure}
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=\\
    org.apache.kafka.common.security.plain.PlainLoginModule required user_runscore="{password}";
ssl.keystore.type=PKCS12
ssl.keystore.location={folder}/keys
ssl.keystore.password={password}
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs={folder}/logs
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
log.retention.ms=-1
log.cleaner.enable=false
broker.session.timeout.ms=2000
broker.heartbeat.interval.ms=300
"""


def is_available():
    return bool(shutil.which("java") and shutil.which("mvn"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr


def fetch_jars(folder, dependency):
    """The class path of one of Maven's artifacts."""
    (folder / "pom.xml").write_text(POM.format(dependency))
    run(folder, "mvn", "-q", "-B", "dependency:build-classpath", "-Dmdep.outputFile=jars")
    return (folder / "jars").read_text()


class Broker:
    def __init__(self, folder):
        from confluent_kafka.admin import AdminClient

        self.folder, port, secure = Path(folder), free_port(), free_port()
        self.address = f"127.0.0.1:{port}"
        self.settings = {"bootstrap.servers": self.address, "log_level": 0}
        keys = "-alias", "broker", "-keystore", "keys", "-storepass", PASSWORD
        subject = "-dname", "CN=127.0.0.1", "-ext", "san=ip:127.0.0.1"
        run(self.folder, "keytool", "-genkeypair", "-keyalg", "EC", *subject, *keys)
        run(self.folder, "keytool", "-exportcert", "-rfc", "-file", "certificate", *keys)
        self.secure_address = f"127.0.0.1:{secure}"
        self.secure_settings = {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": self.folder / "certificate",
            "sasl.mechanism": "PLAIN",
            "sasl.username": "runscore",
        }
        ports = {"port": port, "secure": secure, "controller": free_port()}
        text = SETTINGS.format(**ports, folder=self.folder, password=PASSWORD)
        (self.folder / "server.properties").write_text(text)
        self._java = "java", "-Xmx700m", "-cp", fetch_jars(self.folder, KAFKA)
        formatting = "format", "-t", "cnVuc2NvcmUtYnJva2VyIQ", "-c", "server.properties"
        run(self.folder, *self._java, "kafka.tools.StorageTool", *formatting)
        self.admin = AdminClient(self.settings)

    def __enter__(self):
        from confluent_kafka import KafkaException

        command = *self._java, "kafka.Kafka", "server.properties"
        with (self.folder / "output").open("a") as output:
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if self.admin.list_topics(timeout=1).brokers:
                    return self
            except KafkaException:
                pass
        self.__exit__()
        raise AssertionError((self.folder / "output").read_text())

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def create(self, *topics, partitions=4):
        from confluent_kafka.admin import NewTopic

        finish(self.admin.create_topics([NewTopic(topic, partitions, 1) for topic in topics]))

    def send(self, messages):
        """Each is (topic, partition, value)."""
        from confluent_kafka import Producer

        failures = []
        producer = Producer(
            self.settings
            | {"enable.idempotence": True, "queue.buffering.max.messages": 0}
            | {"delivery.report.only.error": True, "on_delivery": lambda e, _: failures.append(e)}
        )
        for topic, partition, value in messages:
            producer.produce(topic, value, partition=partition)
        assert (producer.flush(60), failures) == (0, [])


def finish(futures):
    for future in futures.values():
        future.result()
