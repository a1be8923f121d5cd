# For Kubeflow's MPI Operator. UNTRIED: it has never been applied to a cluster.
# The image needs ringfuse, Open MPI and sshd, and the claim must be ReadWriteMany. When a pod is evicted the launcher
# fails and is started again, and the run resumes from its checkpoint.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: ringfuse
spec:
  slotsPerWorker: 4
  runPolicy:
    backoffLimit: 20
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: launcher
              image: IMAGE
              command: [mpirun, --allow-run-as-root, --bind-to, none, ringfuse]
              args: [train, --model, resnet50, --data, /shared/imagenet, --device, cuda, --out, /shared/run]
    Worker:
      replicas: 2
      template:
        spec:
          terminationGracePeriodSeconds: 120
          containers:
            - name: worker
              image: IMAGE
              # An eviction's TERM goes to sshd alone, so the ranks are warned here.
              lifecycle:
                preStop:
                  exec:
                    command: [sh, -c, "pkill -USR1 -x ringfuse; while pgrep -x ringfuse; do sleep 1; done"]
              resources:
                limits:
                  nvidia.com/gpu: 4
              volumeMounts:
                - {name: shared, mountPath: /shared}
                - {name: shm, mountPath: /dev/shm}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: CLAIM}
            # The default 64 MiB is too little for NCCL.
            - name: shm
              emptyDir: {medium: Memory}
