<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%level %date{HH:mm:ss.SSS} %logger{0}: %.-400msg%n</pattern></encoder>
  </appender>
  <appender name="file" class="ch.qos.logback.core.FileAppender">
    <file>/var/log/cassandra/system.log</file>
    <encoder><pattern>%level %.-400msg%n</pattern></encoder>
  </appender>
  <root level="${level:-INFO}">
    <appender-ref ref="console"/>
    <appender-ref ref="file"/>
  </root>
  <logger name="org.apache.cassandra.db.ColumnFamilyStore" level="WARN"/>
  <logger name="org.apache.cassandra.db.memtable" level="WARN"/>
  <logger name="org.apache.cassandra.db.lifecycle" level="WARN"/>
  <logger name="org.apache.cassandra.io.sstable" level="WARN"/>
</configuration>
