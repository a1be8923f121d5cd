install(PROGRAMS job.sh standby.sh DESTINATION share/ringfuse COMPONENT runtime)
install(FILES cpu-nodes.sbatch gpu-node.sbatch gpu-nodes.sbatch hostfile mpijob.yaml
  DESTINATION share/ringfuse COMPONENT runtime)
