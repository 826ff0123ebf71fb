replicas: 2
enableLeaderElection: true
image: {repository: "", tag: ""}
