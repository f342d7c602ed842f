<workflow id="price_import" title="Nightly price import" strict="true">
  <review owner="purchasing" deputy="team_lead"/>
  <timer cron="30 2 * * *" zone="Europe/Berlin" catch_up="none"/>
  <task type="call" id="fetch_prices" handler="fetch_prices"/>
  <task type="for_each" id="each_article" items="articles" as="article">
    <task type="fail" id="check_price" code="bad_price" when="article.price &lt;= 0">
      <review target_id="{{ article.number }}" next_step="Enter the right price under article › price, then release."/>
      <message>The supplier lists {{ article.name }} at {{ article.price }} EUR</message>
    </task>
  </task>
</workflow>
