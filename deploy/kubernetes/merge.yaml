# Apply it when the parts have ended. The job succeeds only if the whole matrix is valid.
apiVersion: batch/v1
kind: Job
metadata:
  name: shardquake-merge
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      volumes:
        - name: results
          persistentVolumeClaim: { claimName: shardquake-results }
      containers:
        - name: merge
          image: shardquake:latest # Put your registry in front.
          envFrom:
            - configMapRef: { name: shardquake }
          command: [sh, -c]
          args:
            - shardquake merge "$NIGHT"/part-* --out "$NIGHT/merged"
          volumeMounts:
            - { name: results, mountPath: /results }
