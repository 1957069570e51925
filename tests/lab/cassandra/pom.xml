<!-- Names the jars of the lab's Cassandra image. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.holdfast</groupId>
  <artifactId>lab-cassandra</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.cassandra</groupId>
      <artifactId>cassandra-all</artifactId>
      <version>${cassandra}</version>
    </dependency>
  </dependencies>
</project>
