# A matrix in three parts. docs/matrix.md has the commands that go with it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shardquake
data:
  # A folder of the volume that does not exist yet.
  NIGHT: /results/first-night
  # As many as the job's completions.
  PARTS: "3"
  FLAGS: --seeds 10 --budget 4h
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shardquake-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 50Gi }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: shardquake-parts
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  # A part that dies is not run again, and does not stop the others. The merge names it.
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      volumes:
        - name: results
          persistentVolumeClaim: { claimName: shardquake-results }
      containers:
        - name: part
          image: shardquake:latest # Put your registry in front.
          envFrom:
            - configMapRef: { name: shardquake }
          command: [sh, -c]
          # The verdict is the merge's to give, so invalid (1) and unknown (2) do not fail the pod.
          args:
            - |
              part=$((JOB_COMPLETION_INDEX + 1))
              shardquake matrix $FLAGS --part "$part/$PARTS" --out "$NIGHT/part-$part" || [ $? -le 2 ]
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 4Gi }
          volumeMounts:
            - { name: results, mountPath: /results }
