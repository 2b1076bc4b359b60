# One container per sample file, then a merge. The image needs only a shell: nothing of Shardflow's is in it.
# On a cluster the containers are an Indexed Job; on a laptop they need Docker or Podman.
#
#   shardflow run examples/samples && shardflow get gc-content
apiVersion: shardflow.io/v1alpha1
kind: CollectionalDataset
metadata: {name: samples}
spec:
  keys: [sample]
  source: {uri: "reads/{sample}.fasta", format: file}
---
apiVersion: shardflow.io/v1alpha1
kind: Workflow
metadata: {name: samples}
spec:
  tasks:
    - name: count
      inputs: {reads: {dataset: samples}}
      map: {}
      container:
        image: busybox
        command:
          - sh
          - -ec
          - |
            bases=$(grep -v '>' "$INPUT_READS" | tr -cd ACGT | wc -c)
            strong=$(grep -v '>' "$INPUT_READS" | tr -cd GC | wc -c)
            echo "$KEY_SAMPLE,$bases,$strong" > "$OUTPUT/counts.txt"
    - name: merge
      inputs: {counts: {task: count}}   # a folder with one subfolder per sample
      outputs: {merged: table}
      command: [sh, -ec, '(echo sample,bases,gc; cat "$INPUT_COUNTS"/*/counts.txt) > "$OUTPUT/all.csv"']
  outputs:
    report: {task: merge, dataset: gc-content}
