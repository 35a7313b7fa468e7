<?xml version="1.0" encoding="UTF-8"?>
<!-- The node's own Fast DDS profile. large_images.py says why and when. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>udp_with_a_large_buffer</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>16777216</receiveBufferSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>udp_with_a_large_buffer</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <!-- Without this, the shared memory that ROS adds in localhost mode would be used. -->
      <defaultUnicastLocatorList>
        <locator><udpv4/></locator>
      </defaultUnicastLocatorList>
    </rtps>
  </participant>
  <!-- A datagram larger than one packet is lost whole with any of its packets. -->
  <data_writer profile_name="/loop_closure_server/reports">
    <propertiesPolicy>
      <properties>
        <property><name>fastdds.max_message_size</name><value>1472</value></property>
      </properties>
    </propertiesPolicy>
  </data_writer>
</profiles>
